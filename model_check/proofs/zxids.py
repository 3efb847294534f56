"""Claims about zxids and epochs."""

from model_check.proofs.claim import claim
from model_check.proofs.symbolic import assume
from model_check.variants.fixed_bugs import NoRollover
from model_check.variants.folklore_rules import AsksNobodyForTheEpoch
from refimpl.zab import zxid as zxids
from refimpl.zab.core import Zab
from refimpl.zab.ensemble import Ensemble
from refimpl.zab.messages import Txn
from refimpl.zab.state import Leading, Phase, Server

ENSEMBLE = Ensemble(frozenset({1, 2, 3}))
EPOCHS, COUNTERS = 2**31, 2**32
IN_RANGE = "Epochs are below 2^31 and counters below 2^32."
OWN_HISTORY = "The epoch is below 2^31. The leader's last zxid is 0, or was proposed in that epoch or earlier."
BEYOND = "Epochs from 2^31, where it is false."


def in_range(epoch: int, counter: int = 0) -> bool:
    return 0 <= epoch < EPOCHS and 0 <= counter < COUNTERS


def could_be_last(zxid: int, epoch: int) -> bool:
    """The invariant of the induction. It is true of 0, the last zxid of an empty history."""
    return zxid >= 0 and zxid >> 32 <= epoch and zxid & 0xFFFF_FFFF != 0xFFFF_FFFF


def proposed(epoch: int, last: int, is_open: int = 0, rules: type[Zab] = Zab) -> int | None:
    """The zxid that an established leader gives the next write, or None if it steps down instead."""
    server = Server(last_zxid=last, role=Leading(Phase.BROADCAST, epoch))
    if is_open:
        server = server.but(last_zxid=0, pending=(Txn(last, None),))
    after = rules(1, ENSEMBLE).propose(server, None, [])
    return after.pending[-1].zxid if isinstance(after.role, Leading) else None


@claim("unpack-inverts-pack", IN_RANGE, BEYOND)
def unpack_inverts_pack(epoch: int, counter: int) -> bool:
    """Unpacking a zxid gives back the epoch and the counter that it was made of."""
    assume(in_range(epoch, counter))
    zxid = zxids.make_zxid(epoch, counter)
    return (zxids.epoch_of(zxid), zxids.counter_of(zxid)) == (epoch, counter)


@claim("pack-inverts-unpack", "Nothing.", "Whether the value is a zxid that was ever used.")
def pack_inverts_unpack(zxid: int) -> bool:
    """Packing the epoch and the counter of any 64-bit value gives back that value."""
    return zxids.make_zxid(zxids.epoch_of(zxid), zxids.counter_of(zxid)) == zxid


def ordered_as_pairs(epoch: int, counter: int, other_epoch: int, other_counter: int) -> bool:
    one, other = zxids.make_zxid(epoch, counter), zxids.make_zxid(other_epoch, other_counter)
    return (zxids.as_long(one) < zxids.as_long(other)) == ((epoch, counter) < (other_epoch, other_counter))


@claim("zxid-order", IN_RANGE, BEYOND)
def zxid_order(epoch: int, counter: int, other_epoch: int, other_counter: int) -> bool:
    """Comparing two zxids compares their epochs, and then their counters."""
    assume(in_range(epoch, counter), in_range(other_epoch, other_counter))
    return ordered_as_pairs(epoch, counter, other_epoch, other_counter)


@claim("next-zxid", OWN_HISTORY, "What the transaction holds.")
def next_zxid(epoch: int, last: int, is_open: int) -> bool:
    """The zxid that a leader proposes is larger than its last, open or committed, and is in the leader's epoch."""
    assume(in_range(epoch), could_be_last(last, epoch))
    zxid = proposed(epoch, last, is_open)
    return zxid is None or (zxid > last and zxids.epoch_of(zxid) == epoch)


@claim("no-gaps-in-epoch", OWN_HISTORY, "The test setting that starts the counter higher.")
def no_gaps_in_epoch(epoch: int, last: int, is_open: int) -> bool:
    """A leader's counters run 1, 2, 3 with no gaps."""
    assume(in_range(epoch), could_be_last(last, epoch))
    zxid = proposed(epoch, last, is_open)
    return zxid is None or zxids.counter_of(zxid) == (
        zxids.counter_of(last) + 1 if zxids.epoch_of(last) == epoch else 1
    )


@claim("rollover-guard", OWN_HISTORY, "That a new leader is then elected. ZooKeeper's standalone server has no guard.")
def rollover_guard(epoch: int, last: int, is_open: int) -> bool:
    """A leader steps down, and does not propose, exactly when its next counter would be 0xffffffff."""
    assume(in_range(epoch), could_be_last(last, epoch))
    return (proposed(epoch, last, is_open) is None) == (last == epoch * COUNTERS + 0xFFFF_FFFE)


@claim("later-epoch-larger-zxids", IN_RANGE, BEYOND)
def later_epoch_larger_zxids(earlier: int, epoch: int, counter: int) -> bool:
    """Every zxid of an epoch exceeds every zxid of an earlier epoch."""
    assume(in_range(epoch, counter), zxids.epoch_of(earlier) < epoch)
    return zxids.make_zxid(epoch, counter) > earlier


@claim("marker-names-nothing", OWN_HISTORY, "A Java leader's use of (e,0) as its last zxid.")
def marker_names_nothing(epoch: int, last: int, is_open: int) -> bool:
    """No transaction gets the zxid (e,0), so the ack of NEWLEADER is never taken for that of a proposal."""
    assume(in_range(epoch), could_be_last(last, epoch))
    zxid = proposed(epoch, last, is_open)
    return zxid is None or zxids.counter_of(zxid) != 0


def exceeds_reports(rules: type[Zab], so_far: int, earlier: int, reported: int) -> bool:
    """One step of an induction over the quorum's reports: `earlier` is any of those made before."""
    assume(0 <= earlier < so_far < EPOCHS, 0 <= reported < EPOCHS - 1)
    server = Server(role=Leading(Phase.GATHER, so_far))
    role = rules(1, ENSEMBLE).on_follower_info(server, 2, reported).role
    return isinstance(role, Leading) and role.epoch > earlier and role.epoch > reported


@claim(
    "new-epoch-exceeds-quorum",
    "Accepted epochs are below 2^31 - 1.",
    "Servers that report after the quorum is complete.",
)
def new_epoch_exceeds_quorum(own: int, so_far: int, earlier: int, reported: int) -> bool:
    """The new epoch exceeds every acceptedEpoch in the leader's quorum, by induction on the reports."""
    assume(0 <= own < EPOCHS - 1)
    first = Zab(1, ENSEMBLE).lead(Server(accepted_epoch=own), []).role
    return exceeds_reports(Zab, so_far, earlier, reported) and isinstance(first, Leading) and first.epoch > own


@claim(
    "zxids-increase", "Epochs stay below 2^31 - 1.", "A history taken from another leader: see committed-never-lost."
)
def zxids_increase(epoch: int, last: int, is_open: int, reported: int) -> bool:
    """A leader's zxids strictly increase across any sequence of proposals and epoch changes, by induction on it."""
    assume(0 <= epoch < EPOCHS - 1, 0 <= reported < EPOCHS - 1, could_be_last(last, epoch))
    zab, zxid = Zab(1, ENSEMBLE), proposed(epoch, last, is_open)
    new_epoch = zab.epoch_to_propose(zab.epoch_to_propose(0, epoch), reported)
    by_proposal = zxid is None or (zxid > last and could_be_last(zxid, epoch))
    return could_be_last(0, 0) and by_proposal and could_be_last(last, new_epoch)


@claim("order-beyond-2^31", "Epochs and counters are below 2^32.", "Java compares zxids as signed numbers.", "refuted")
def order_beyond(epoch: int, counter: int, other_epoch: int, other_counter: int) -> bool:
    """Zxid order is (epoch, counter) order for all 32-bit epochs."""
    assume(*(0 <= part < 2**32 for part in (epoch, counter, other_epoch, other_counter)))
    return ordered_as_pairs(epoch, counter, other_epoch, other_counter)


@claim("counter-needs-no-guard", IN_RANGE, "ZOOKEEPER-1277.", "refuted")
def counter_needs_no_guard(epoch: int, counter: int) -> bool:
    """Without the rollover guard, a leader's next zxid is still in its epoch."""
    assume(in_range(epoch + 1, counter), epoch > 0)
    zxid = proposed(epoch, zxids.make_zxid(epoch, counter), rules=NoRollover)
    return zxid is None or zxids.epoch_of(zxid) == epoch


@claim("own-epoch-plus-one", "Accepted epochs are below 2^31 - 1.", "ZOOKEEPER-335.", "refuted")
def own_epoch_plus_one(own: int, reported: int) -> bool:
    """The leader's own epoch plus one exceeds every epoch that its quorum has accepted."""
    return exceeds_reports(AsksNobodyForTheEpoch, own + 1, own, reported)


CLAIMS = [
    unpack_inverts_pack,
    pack_inverts_unpack,
    zxid_order,
    next_zxid,
    no_gaps_in_epoch,
    rollover_guard,
    later_epoch_larger_zxids,
    marker_names_nothing,
    new_epoch_exceeds_quorum,
    zxids_increase,
    order_beyond,
    counter_needs_no_guard,
    own_epoch_plus_one,
]
