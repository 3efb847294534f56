------------------------------- MODULE MCzab -------------------------------
(* zab.tla within bounds. Faults are not counted: there may be any number. *)
EXTENDS zab

CONSTANTS MaxEpoch, MaxTxns

Majority(i, S) == 2 * Cardinality(S \cap Voter) > Cardinality(Voter)

\* The value tells apart two transactions that were given the same zxid.
NextTxn(s) == [zxid  |-> <<s.epoch, Len(OfEpoch(s.memory, s.epoch)) + 1>>,
               value |-> Cardinality(past.proposed) + 1]

Write(i) == Cardinality(past.proposed) < MaxTxns /\ Propose(i, NextTxn(server[i]))

\* Repeating an ack adds nothing, so a link carries one at a time.
Ack(i) == /\ Follows(i, {"broadcast"}) /\ net[i][server[i].leader] = <<>>
          /\ \E txn \in Range(server[i].history) : Acknowledge(i, txn.zxid)

BoundedNext == \E i \in Server : Step(i) \/ Write(i) \/ Ack(i)

WithinBounds == \A i \in Server : server[i].epoch <= MaxEpoch
=============================================================================
