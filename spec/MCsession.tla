----------------------------- MODULE MCsession -----------------------------
(* session.tla within bounds. Roles may change any number of times. *)
EXTENDS session

CONSTANTS MayLead, MaxWrites, MaxInFlight

RECURSIVE InFlight(_)
InFlight(S) == IF S = {} THEN 0 ELSE LET i == CHOOSE i \in S : TRUE IN Len(outbox[i]) + InFlight(S \ {i})

WithinBounds == /\ Leaders \subseteq MayLead
                /\ \A s \in Session : client[s].cxid <= MaxWrites
                /\ InFlight(Server) + Len(proposed) <= MaxInFlight
=============================================================================
