import os
import signal
import threading

import pytest
import z3

from model_check.proofs.claim import claim
from model_check.proofs.prove import CLAIMS, Proofs, Prover, prove
from model_check.proofs.symbolic import assume
from refimpl.zab import ensemble, leader, sessions_arithmetic, zxid
from refimpl.zab.election import Election
from refimpl.zab.leader import Leader
from tests.support.command import refusal, zab


def test_every_claim_comes_out_as_expected():
    ran = zab("prove", "--json")
    results = [outcome["result"] for outcome in ran.json["claims"]]
    assert results == [stated.expected for stated in CLAIMS.values()]
    assert (ran.code, ran.json["verdict"]) == (0, "holds")
    assert results.count("proved") >= 20
    assert results.count("refuted") >= 6


@pytest.mark.parametrize("id", [id for id, stated in CLAIMS.items() if stated.expected == "refuted"])
def test_a_counterexample_is_one_in_plain_python(id):
    [outcome] = prove(id).claims
    assert CLAIMS[id].test(**outcome.counterexample) is False


FAULTS = [
    (zxid, "make_zxid", lambda epoch, counter: (epoch << 31) | counter, "zxid-order"),
    (zxid, "epoch_of", lambda z: z >> 33, "unpack-inverts-pack"),
    (zxid, "counter_of", lambda z: z & 0x7FFF_FFFF, "pack-inverts-unpack"),
    (zxid, "as_long", lambda bits: bits & 0xFFFF_FFFF, "zxid-order"),
    (leader, "successor", lambda z: z + 2, "no-gaps-in-epoch"),
    (leader, "rolls_over", lambda z: z & 0xFFFF_FFFF >= 0xFFFF_FFFE, "rollover-guard"),
    (leader, "rolls_over", lambda z: False, "zxids-increase"),
    (Leader, "next_zxid", lambda self, s: s.last_zxid + 1, "next-zxid"),
    (Leader, "next_zxid", lambda self, s: s.role.epoch << 32, "marker-names-nothing"),
    (Leader, "epoch_to_propose", lambda self, so_far, accepted: max(so_far, accepted), "new-epoch-exceeds-quorum"),
    (Leader, "epoch_to_propose", lambda self, so_far, accepted: accepted + 1, "zxids-increase"),
    (Election, "beats", lambda self, a, b: (a.epoch, a.zxid) > (b.epoch, b.zxid), "vote-order-total"),
    (Election, "beats", lambda self, a, b: a.epoch > b.epoch or a.zxid > b.zxid, "vote-order-transitive"),
    (Election, "beats", lambda self, a, b: (a.zxid, a.leader) > (b.zxid, b.leader), "winner-is-not-behind"),
    (Election, "beats", lambda self, a, b: a.epoch - b.epoch > 0, "observers-never-win"),
    (ensemble, "is_majority", lambda count, voters: 2 * count >= voters, "majorities-intersect"),
    (ensemble, "is_majority", lambda count, voters: 2 * count > voters + 1, "odd-sizes-suffice"),
    (ensemble, "is_majority", lambda count, voters: 2 * count >= voters, "even-sizes-add-nothing"),
    (sessions_arithmetic, "first_session_id", lambda sid, clock: (clock << 24) >> 8 | sid << 56, "session-ids-differ"),
    (sessions_arithmetic, "first_session_id", lambda sid, clock: sid << 56, "first-id-is-no-container"),
    (sessions_arithmetic, "next_session_id", lambda session: session + (1 << 56), "session-ids-count-up"),
    (sessions_arithmetic, "negotiate_timeout", lambda asked, least, most: max(asked, least), "timeout-within-limits"),
    (sessions_arithmetic, "expiry_deadline", lambda now, t, tick: now + t - (now + t) % tick, "expiry-within-a-tick"),
]


@pytest.mark.parametrize(("owner", "function", "faulty", "id"), FAULTS, ids=[f"{f[1]}-{f[3]}" for f in FAULTS])
def test_a_fault_in_the_code_breaks_its_proof(monkeypatch, owner, function, faulty, id):
    monkeypatch.setattr(owner, function, faulty)
    proofs = prove([id])
    assert (proofs.verdict, proofs.claims[0].result) == ("violated", "refuted")


@pytest.mark.parametrize("faulty", [lambda z: z + 1 if z >= 2**63 else z, lambda z: z // 1 + 1])
def test_code_that_terms_cannot_run_is_unknown(monkeypatch, faulty):
    monkeypatch.setattr(leader, "successor", faulty)
    [outcome] = prove(["next-zxid"]).claims
    assert outcome.result == "unknown"
    assert "cannot be run on terms" in outcome.why


def test_a_claim_about_nothing_is_not_proved():
    @claim("vacuous", "", "")
    def vacuous(x):
        assume(x > 0, x < 0)
        return False

    outcome = Prover().decide(vacuous)
    assert (outcome.result, Proofs([outcome]).verdict) == ("unknown", "incomplete")
    assert "satisfiable" in outcome.why


@claim("factors", "", "")
def is_prime(a, b):
    assume(1 < a < 2**32, 1 < b < 2**31)
    return a * b != 2**61 - 1


def test_ctrl_c_in_the_solver_ends_all_proofs(monkeypatch):
    monkeypatch.setitem(CLAIMS, "factors", is_prime)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        prove(["factors", "zxid-order"])


def test_a_timeout_is_unknown():
    outcome = Prover(time_limit=0.01).decide(is_prime)
    assert outcome.result == "unknown"
    assert "gave up" in outcome.why


@pytest.mark.parametrize(("id", "answers"), [("zxid-order", "sat unsat"), ("old-vote-order", "sat sat")])
def test_one_claim_is_explained_and_exported(id, answers, tmp_path):
    ran = zab("prove", id, "--smtlib", tmp_path / "claim.smt2")
    assert CLAIMS[id].assumes in ran.out
    context = z3.Context()
    assert z3.Z3_eval_smtlib2_string(context.ref(), (tmp_path / "claim.smt2").read_text()).split() == answers.split()


def test_bad_requests_are_refused(tmp_path):
    assert "zxid-order" in refusal("prove", "zxid-ordre")
    assert "nan" in refusal("prove", "--time-limit", "nan")
    assert "one claim" in refusal("prove", "--smtlib", tmp_path / "all.smt2")
    assert "claim.smt2" in refusal("prove", "zxid-order", "--smtlib", tmp_path / "missing" / "claim.smt2")
