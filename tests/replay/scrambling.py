"""Evidence that parses but makes no sense: wild numbers, and lines and files in the wrong places."""

from msgspec.structs import asdict

WILD = (0, 1, -1, 7, 1 << 32, (1 << 32) + 3, (2 << 32) + 1, 9 << 32, (1 << 63) - 1, -(1 << 63))


def scrambled(evidence, random):
    servers = [server.but(events=jumbled(server.events, random)) for server in evidence.servers]
    for index, server in enumerate(servers):
        if server.data and random.random() < 0.4:
            other = random.choice(evidence.servers).data or server.data
            logs = sorted({*jumbled(server.data.txn_logs, random), *other.txn_logs[:1]}, key=lambda file: file.zxid)
            snapshots = [file for file in jumbled(server.data.snapshots, random) if file.zxid >= 0]
            snapshots.sort(key=lambda file: file.zxid)
            servers[index] = server.but(data=server.data.but(txn_logs=tuple(logs), snapshots=tuple(snapshots)))
    return evidence.but(servers=tuple(servers), history=jumbled(evidence.history or (), random))


def jumbled(items, random):
    items = list(items)
    for _ in range(random.choice([0, 1, 3, 20]) if items else 0):
        at, other = random.randrange(len(items)), random.randrange(len(items))
        numbers = [field for field, value in asdict(items[at]).items() if type(value) is int]
        if numbers and random.random() < 0.7:
            items[at] = items[at].but(**{random.choice(numbers): random.choice(WILD)})
        else:
            items[at], items[other] = items[other], items[at]
    return tuple(items)
