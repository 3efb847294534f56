------------------------------- MODULE MCfle -------------------------------
(* fle.tla within bounds. Server 1 has the later epoch and server 2 the later zxid; the others have neither. *)
EXTENDS fle

CONSTANTS MaxRound, MayCrash

Majority(i, S) == 2 * Cardinality(S \cap Voter) > Cardinality(Voter)

Start(i) == StartElection(i, IF i = 1 THEN 2 ELSE 1, <<1, IF i = 2 THEN 2 ELSE 1>>)

BoundedNext == \E i \in Server : Step(i) \/ Start(i) \/ (i \in MayCrash /\ Crash(i))

WithinBounds == \A i \in Server : peer[i].round <= MaxRound
=============================================================================
