"""Who holds what: the epochs, each directory's copy of the history, and where histories fork."""

from conformance.replay.coverage import dropped
from conformance.replay.lineage import Point, Strand, held_alone, without
from conformance.replay.notes import who
from conformance.replay.reigns import Reign
from conformance.replay.result import Branch, Commit, Copy, Epoch, Fork, Span
from conformance.replay.run import Run
from conformance.replay.seams import Stored

_BRANCH_SPANS = 8
"""How much of the last leader's history is shown after a fork."""


def commits(run: Run) -> dict[Reign, Commit]:
    """Each reign's own commits, or those of a later leader that inherited more."""
    known = {reign: reign.commit for reign in run.reigns if reign.commit}
    by_strand = {reign.strand: reign for reign in run.reigns}
    for heir in (reign for reign in run.reigns if reign.whole and not reign.guessed):
        reign, zxid = by_strand.get(heir.base.strand), heir.base.zxid
        if reign and (reign not in known or known[reign].zxid < zxid):
            known[reign] = Commit(zxid, f"{who(heir.leader)} established epoch {heir.epoch} with it", (heir.sign,))
    return known


def epochs(run: Run, known: dict[Reign, Commit]) -> tuple[Epoch, ...]:
    shown = [reign for reign in run.reigns if reign.whole and reign.epoch > 0 and not run.standalone]
    shown.sort(key=lambda reign: (reign.relapses, reign.epoch))
    return tuple(_epoch(run, reign, known.get(reign)) for reign in shown if reign.term or reign.variant == 0)


def _epoch(run: Run, reign: Reign, commit: Commit | None) -> Epoch:
    return Epoch(
        reign.epoch,
        reign.leader,
        tuple(sorted(reign.supporters)),
        reign.sign if reign.term else None,
        None if reign.guessed else reign.base.zxid,
        Span(reign.first, reign.last, reign.variant) if reign.last >= reign.first else None,
        commit,
        dropped(run, reign),
    )


def copies(run: Run, stored: list[Stored], known: dict[Reign, Commit]) -> tuple[Copy, ...]:
    committed = [Span(reign.first, commit.zxid, reign.variant) for reign, commit in known.items()]
    leaders = run.history.spans()
    histories = [each.history.spans() for each in stored]
    alone = held_alone(committed, [each.disk.held(history) for each, history in zip(stored, histories, strict=True)])
    result = []
    for each, history, only in zip(stored, histories, alone, strict=True):
        sound = each.disk.server not in run.notes.unsound and each.history == each.nominal and not each.disk.damaged
        lacks, strays = without(committed, history), without(history, leaders)
        result.append(Copy(each.disk.server, each.disk.directory.name, history, lacks, strays, only, sound))
    return tuple(result)


def forks(run: Run, stored: list[Stored], known: dict[Reign, Commit]) -> tuple[Fork, ...]:
    outside = [reign for reign in run.reigns if dropped(run, reign)]
    continued = {reign.base for reign in outside if reign.last >= reign.first}
    ends = {reign.end: None for reign in outside if reign.end not in continued}
    ends |= {each.history: None for each in stored if each.faulty and not run.history.includes(each.history)}
    done = {reign.strand: commit.zxid for reign, commit in known.items()}
    leaders = run.history.spans()
    place = {(span.first, span.variant): index for index, span in enumerate(leaders)}
    result = []
    for end in ends:
        after = end.meet(run.history)
        index = place.get((after.strand.first, after.strand.variant), 0)
        kept = without(
            leaders[index : index + _BRANCH_SPANS], [Span(after.strand.first, after.zxid, after.strand.variant)]
        )
        keepers = tuple(each.disk.server for each in stored if each.history.meet(run.history).zxid > after.zxid)
        committed = bool(kept) and done.get(run.reigns.of(kept[0]).strand, 0) >= kept[0].first
        result.append(Fork(after.zxid, Branch(kept, keepers, committed), _branch(run, stored, end, after, done)))
    return tuple(sorted(result, key=lambda fork: fork.after))


def _branch(run: Run, stored: list[Stored], end: Point, after: Point, done: dict[Strand, int]) -> Branch:
    spans = end.spans(after)
    regular = run.reigns.of(spans[-1]).strand is end.strand
    holders = {each.disk.server for each in stored if each.history.meet(end) != each.history.meet(after)}
    holders |= run.reigns.holders(spans[0]) if regular else set()
    return Branch(spans, tuple(sorted(holders)), done.get(run.reigns.of(spans[0]).strand, 0) >= spans[0].first)
