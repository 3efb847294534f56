"""Evidence with random parts taken away, as operators bring it."""

from conformance.evidence.events import Gap


def thinned(evidence, random):
    servers = [thinned_server(server, random) for server in evidence.servers if random.random() > 0.1]
    history = evidence.history if random.random() < 0.6 else None
    if history and random.random() < 0.3:
        history = stretch(history, random)
    return evidence.but(servers=tuple(servers), history=history)


def thinned_server(server, random):
    return server.but(
        events=thinned_log(server.events, random),
        configs=some(server.configs, 0.3, random),
        data=thinned_directory(server.data, random) if server.data and random.random() > 0.2 else None,
    )


def thinned_log(events, random):
    cut, later = sorted(random.randrange(len(events)) for _ in range(2))
    return random.choice(
        [
            events,
            events,
            (),
            events[cut:],
            events[:later],
            events[cut:later],
            (*events[:cut], Gap(events[later].at, "a rolled file is missing"), *events[later:]),
        ]
    )


def with_lines_lost(evidence, random):
    """As a rate limit or a grep leaves logs: with nothing to mark what is gone."""
    kinds = sorted({type(event) for server in evidence.servers for event in server.events}, key=str)
    kept = some(kinds, random.choice([0, 0.1, 0.5]), random)
    share = random.choice([0.02, 0.2])
    logs = (some([e for e in server.events if type(e) in kept], share, random) for server in evidence.servers)
    return evidence.but(servers=tuple(s.but(events=log) for s, log in zip(evidence.servers, logs, strict=True)))


def with_a_burst_lost(evidence, random):
    """As a full pipe or a collector's restart leaves logs: one stretch is gone from each, with nothing to mark it."""

    def cut(events):
        first = random.randrange(len(events))
        return events[:first] + events[first + random.randrange(random.choice([10, len(events)])) :]

    return evidence.but(servers=tuple(server.but(events=cut(server.events)) for server in evidence.servers))


def thinned_directory(directory, random):
    share = random.choice([0, 0, 0.2, 0.6])
    return directory.but(
        txn_logs=some(directory.txn_logs, share, random),
        snapshots=some(directory.snapshots, share, random),
        accepted_epoch=directory.accepted_epoch if random.random() >= share else None,
        current_epoch=directory.current_epoch if random.random() >= share else None,
    )


def some(items, share_lost, random):
    return tuple(item for item in items if random.random() >= share_lost)


def stretch(items, random):
    first, last = sorted(random.randrange(len(items) + 1) for _ in range(2))
    return items[first:last]
