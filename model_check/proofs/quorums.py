"""Claims about votes and quorums."""

from model_check.proofs.claim import claim
from model_check.proofs.symbolic import assume
from model_check.proofs.zxids import ENSEMBLE
from model_check.variants.fixed_bugs import MisplacedBracket
from refimpl.zab import ensemble
from refimpl.zab.election import NO_VOTE, Election, Vote

ORDER_ONLY = "That an election ends, or who wins it."
COUNTS = "Each server is counted once, and all go by one member list."
MAJORITIES_ONLY = "Weighted and grouped quorums, and a change of members."


def beats(new: Vote, old: Vote) -> bool:
    return Election(1, ENSEMBLE).beats(new, old)


@claim("vote-order-total", "Nothing.", ORDER_ONLY)
def vote_order_total(epoch1: int, zxid1: int, sid1: int, epoch2: int, zxid2: int, sid2: int) -> bool:
    """Of two different votes exactly one beats the other, and no vote beats itself."""
    one, two = Vote(epoch1, zxid1, sid1), Vote(epoch2, zxid2, sid2)
    return beats(one, two) + beats(two, one) + (one == two) == 1


@claim("vote-order-transitive", "Nothing.", ORDER_ONLY)
def vote_order_transitive(
    epoch1: int, zxid1: int, sid1: int, epoch2: int, zxid2: int, sid2: int, epoch3: int, zxid3: int, sid3: int
) -> bool:
    """If one vote beats a second, and the second a third, the first beats the third."""
    one, two, three = Vote(epoch1, zxid1, sid1), Vote(epoch2, zxid2, sid2), Vote(epoch3, zxid3, sid3)
    assume(beats(one, two), beats(two, three))
    return beats(one, three)


@claim("winner-is-not-behind", "Nothing.", "A server whose vote never reached the winner's quorum.")
def winner_is_not_behind(epoch1: int, zxid1: int, sid1: int, epoch2: int, zxid2: int, sid2: int) -> bool:
    """A vote that wins has the later currentEpoch or, in the same one, a zxid that is no smaller."""
    assume(beats(Vote(epoch1, zxid1, sid1), Vote(epoch2, zxid2, sid2)))
    return epoch1 > epoch2 or (epoch1 == epoch2 and zxid1 >= zxid2)


@claim("observers-never-win", "The voter's currentEpoch is not negative.", ORDER_ONLY)
def observers_never_win(epoch: int, zxid: int, sid: int) -> bool:
    """Any voter's vote beats an observer's."""
    assume(epoch >= 0)
    return beats(Vote(epoch, zxid, sid), NO_VOTE)


@claim("majorities-intersect", COUNTS, MAJORITIES_ONLY, unbounded=True)
def majorities_intersect(both: int, first_only: int, second_only: int, neither: int) -> bool:
    """Any two majorities of any number of servers have a server in common."""
    voters = both + first_only + second_only + neither
    assume(*(count >= 0 for count in (both, first_only, second_only, neither)))
    assume(ensemble.is_majority(both + first_only, voters), ensemble.is_majority(both + second_only, voters))
    return both > 0


@claim("odd-sizes-suffice", COUNTS, "Servers that come back without their disks.", unbounded=True)
def odd_sizes_suffice(f: int, failed: int) -> bool:
    """Of 2f+1 servers a majority is left exactly when at most f have failed."""
    assume(f >= 0, failed >= 0)
    return ensemble.is_majority(2 * f + 1 - failed, 2 * f + 1) == (failed <= f)


@claim("even-sizes-add-nothing", COUNTS, MAJORITIES_ONLY, unbounded=True)
def even_sizes_add_nothing(f: int, failed: int) -> bool:
    """Of 2f+2 servers too, a majority is left exactly when at most f have failed."""
    assume(f >= 0, failed >= 0)
    return ensemble.is_majority(2 * f + 2 - failed, 2 * f + 2) == (failed <= f)


@claim("old-vote-order", "Epochs, zxids and ids are not negative.", "ZOOKEEPER-1419.", "refuted")
def old_vote_order(epoch1: int, zxid1: int, sid1: int, epoch2: int, zxid2: int, sid2: int) -> bool:
    """Under the comparison of release 3.4.3, two votes never beat each other."""
    assume(*(0 <= part < 2**31 for part in (epoch1, zxid1, sid1, epoch2, zxid2, sid2)))
    one, two, old = Vote(epoch1, zxid1, sid1), Vote(epoch2, zxid2, sid2), MisplacedBracket(1, ENSEMBLE)
    return not (old.beats(one, two) and old.beats(two, one))


@claim("halves-intersect", COUNTS, "Why a quorum is more than half.", "refuted", unbounded=True)
def halves_intersect(both: int, first_only: int, second_only: int) -> bool:
    """Any two sets of at least half the servers have a server in common."""
    voters = both + first_only + second_only
    assume(both >= 0, first_only >= 0, second_only >= 0, voters > 0)
    assume(2 * (both + first_only) >= voters, 2 * (both + second_only) >= voters)
    return both > 0


CLAIMS = [
    vote_order_total,
    vote_order_transitive,
    winner_is_not_behind,
    observers_never_win,
    majorities_intersect,
    odd_sizes_suffice,
    even_sizes_add_nothing,
    old_vote_order,
    halves_intersect,
]
