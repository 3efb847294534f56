------------------------------ MODULE session ------------------------------
(***************************************************************************)
(* Sessions, above ZAB. Which sessions exist is replicated, by the         *)
(* transactions "open" and "close". Whether one is alive, and through      *)
(* which server it may write, only the leader knows, and only in memory.   *)
(*                                                                         *)
(* An action of the first part reads one server's record and one input m,  *)
(* and sets `server` and `outbox`. The second part supplies the inputs:    *)
(* clients, and ZAB reduced to a log whose uncommitted tail a new leader   *)
(* may keep or drop. A zxid is a position in the committed history.        *)
(***************************************************************************)
EXTENDS Integers, Sequences, TLC

CONSTANTS Server, Session

VARIABLES server,      \* server[i]: see Idle
          outbox,      \* outbox[i]: the messages on their way from i, oldest first
          proposed,    \* the uncommitted transactions, each [kind, session, cxid]
          history,     \* the committed ones
          applied,     \* applied[i]: those that i has applied
          ephemerals,  \* ephemerals[i]: the [path, owner] of each in i's tree
          client,      \* client[s]: the server that it last turned to, and the cxid of its last write
          replies      \* replies[s]: the zxids in its latest replies, oldest first

trees   == <<applied, ephemerals>>
clients == <<client, replies>>

Nobody == 0

Idle(table) ==
    [duty     |-> "IDLE",
     table    |-> table,  \* the sessions open as of the last applied transaction
     attached |-> <<>>,   \* attached[s], for each connection: "OPENING", "REVALIDATING", "ACCEPTED" or "REJECTED"
     touched  |-> {},     \* a learner's news for the leader
     asked    |-> <<>>,   \* asked[s]: how many of its "Revalidate" for s are unanswered
     owners   |-> <<>>,   \* owners[s], for the leader's live sessions: the server that may write for s
     fresh    |-> {}]     \* the live sessions whose timer has not run out

Init == /\ server = [i \in Server |-> Idle({})] /\ outbox = [i \in Server |-> <<>>]
        /\ proposed = <<>> /\ history = <<>>
        /\ applied = [i \in Server |-> <<>>] /\ ephemerals = [i \in Server |-> {}]
        /\ client = [s \in Session |-> [at |-> Nobody, cxid |-> 0]] /\ replies = [s \in Session |-> <<0>>]

-----------------------------------------------------------------------------
(* One server *)

Is(i, duty)   == server[i].duty = duty
Stage(i, s)   == IF s \in DOMAIN server[i].attached THEN server[i].attached[s] ELSE "NONE"
Asked(i, s)   == IF s \in DOMAIN server[i].asked THEN server[i].asked[s] ELSE 0
Lives(i, s)   == s \in DOMAIN server[i].owners
Without(f, s) == [t \in DOMAIN f \ {s} |-> f[t]]

Attach(p, s, stage) == [p EXCEPT !.attached = (s :> stage) @@ @]
Detach(p, s)        == [p EXCEPT !.attached = Without(@, s)]
Answer(p, s, valid) == Attach(p, s, IF valid THEN "ACCEPTED" ELSE "REJECTED")
Renew(p, S)         == [p EXCEPT !.fresh = @ \cup (S \cap DOMAIN p.owners)]
Track(p, s, via)    == Renew([p EXCEPT !.owners = (s :> via) @@ @], {s})
Untrack(p, s)       == [p EXCEPT !.owners = Without(@, s), !.fresh = @ \ {s}]
Claim(i, s, via)    == IF Lives(i, s) THEN Track(server[i], s, via) ELSE server[i]

\* Server i becomes p and sends `messages`. If its input is a message, that is used up.
Does(i, m, p, messages) ==
    /\ server' = [server EXCEPT ![i] = p]
    /\ outbox' = [j \in Server |-> (IF outbox[j] # <<>> /\ Head(outbox[j]) = m THEN Tail(outbox[j]) ELSE outbox[j])
                                   \o (IF j = i THEN messages ELSE <<>>)]

\* A new leader gives every session a full timeout, and knows no owners.
Lead(i, m) ==
    /\ m.type = "Serve" /\ m.leading /\ Is(i, "IDLE")
    /\ LET p == server[i]
       IN  Does(i, m, [p EXCEPT !.duty = "LEADER", !.owners = [s \in p.table |-> Nobody], !.fresh = p.table], <<>>)

Follow(i, m) == m.type = "Serve" /\ ~m.leading /\ Is(i, "IDLE") /\ Does(i, m, [server[i] EXCEPT !.duty = "LEARNER"], <<>>)

\* Leaving a role closes every connection, and ends no session.
Stop(i, m) ==
    /\ m.type = "Stop" /\ ~Is(i, "IDLE")
    /\ server' = [server EXCEPT ![i] = Idle(@.table)] /\ outbox' = [outbox EXCEPT ![i] = <<>>]

Load(i, m) == m.type = "Loaded" /\ Is(i, "IDLE") /\ Does(i, m, Idle(m.table), <<>>)

\* A server need not be current to take a client, only not behind what that client has seen.
Welcomes(i, m) == ~Is(i, "IDLE") /\ m.seen <= m.applied

Refuse(i, m) == m.type = "Connect" /\ ~Welcomes(i, m) /\ Does(i, m, server[i], <<>>)

Create(i, m) ==
    /\ m.type = "Connect" /\ Welcomes(i, m) /\ m.new
    /\ Does(i, m, Attach(server[i], m.session, "OPENING"), <<[type |-> "Opening", session |-> m.session, via |-> i]>>)

\* A reconnect touches a live session and moves it. Only the leader can tell whether it lives.
ResumeAtLeader(i, m) ==
    /\ m.type = "Connect" /\ Welcomes(i, m) /\ ~m.new /\ Is(i, "LEADER")
    /\ Does(i, m, Answer(Claim(i, m.session, i), m.session, Lives(i, m.session)), <<>>)

ResumeAtLearner(i, m) ==
    /\ m.type = "Connect" /\ Welcomes(i, m) /\ ~m.new /\ Is(i, "LEARNER")
    /\ Does(i, m, [Attach(server[i], m.session, "REVALIDATING") EXCEPT !.asked = (m.session :> Asked(i, m.session) + 1) @@ @],
            <<[type |-> "Revalidate", session |-> m.session, via |-> i]>>)

Revalidate(i, m) ==
    /\ m.type = "Revalidate" /\ Is(i, "LEADER")
    /\ Does(i, m, Claim(i, m.session, m.via),
            <<[type |-> "Revalidated", session |-> m.session, to |-> m.via, valid |-> Lives(i, m.session)]>>)

\* Only the answer to the last question counts: a write must not travel behind a "Revalidate" that would reclaim its session.
Revalidated(i, m) ==
    /\ m.type = "Revalidated" /\ m.to = i
    /\ LET s == m.session
           p == [server[i] EXCEPT !.asked = IF Asked(i, s) > 1 THEN [@ EXCEPT ![s] = @ - 1] ELSE Without(@, s)]
       IN  Does(i, m, IF Asked(i, s) = 1 /\ Stage(i, s) = "REVALIDATING" THEN Answer(p, s, m.valid) ELSE p, <<>>)

\* A session outlives its connection.
Disconnect(i, m) == m.type = "Disconnected" /\ Stage(i, m.session) # "NONE" /\ Does(i, m, Detach(server[i], m.session), <<>>)

Touch(i, m) ==
    /\ m.type = "Touch" /\ Stage(i, m.session) = "ACCEPTED"
    /\ Does(i, m, IF Is(i, "LEADER") THEN Renew(server[i], {m.session})
                  ELSE [server[i] EXCEPT !.touched = @ \cup {m.session}], <<>>)

AnswerPing(i, m) ==
    /\ m.type = "Pinged" /\ Is(i, "LEARNER")
    /\ Does(i, m, [server[i] EXCEPT !.touched = {}], <<[type |-> "Report", sessions |-> server[i].touched]>>)

HearReport(i, m) == m.type = "Report" /\ Is(i, "LEADER") /\ Does(i, m, Renew(server[i], m.sessions), <<>>)

Expire(i, m) ==
    /\ m.type = "TimedOut" /\ Lives(i, m.session) /\ m.session \notin server[i].fresh
    /\ Does(i, m, Untrack(server[i], m.session), <<[type |-> "Closing", session |-> m.session]>>)

PrepareOpen(i, m)  == m.type = "Opening" /\ Is(i, "LEADER") /\ Does(i, m, Track(server[i], m.session, m.via), <<>>)
PrepareClose(i, m) == m.type = "Closing" /\ Is(i, "LEADER") /\ Does(i, m, Untrack(server[i], m.session), <<>>)

\* The first server to use a session without an owner gets it.
Admit(i, m) ==
    /\ m.type = "Check" /\ Lives(i, m.session) /\ server[i].owners[m.session] \in {Nobody, m.via}
    /\ Does(i, m, [server[i] EXCEPT !.owners[m.session] = m.via], <<>>)

DenyMoved(i, m) ==
    /\ m.type = "Check" /\ Lives(i, m.session) /\ server[i].owners[m.session] \notin {Nobody, m.via}
    /\ Does(i, m, server[i], <<[type |-> "Deny", reason |-> "MOVED"]>>)

DenyExpired(i, m) ==
    /\ m.type = "Check" /\ Is(i, "LEADER") /\ ~Lives(i, m.session)
    /\ Does(i, m, server[i], <<[type |-> "Deny", reason |-> "EXPIRED"]>>)

\* Transactions are applied in any duty: during sync too.
ApplyOpen(i, m) ==
    /\ m.type = "Opened"
    /\ LET p == [server[i] EXCEPT !.table = @ \cup {m.session}]
       IN  Does(i, m, IF Stage(i, m.session) = "OPENING" THEN Answer(p, m.session, TRUE) ELSE p, <<>>)

ApplyClose(i, m) ==
    m.type = "Closed" /\ Does(i, m, Detach([server[i] EXCEPT !.table = @ \ {m.session}], m.session), <<>>)

\* All that one server may do with an input. The implementation is held to this.
React(i, m) ==
    \/ Lead(i, m) \/ Follow(i, m) \/ Stop(i, m) \/ Load(i, m)
    \/ Refuse(i, m) \/ Create(i, m) \/ ResumeAtLeader(i, m) \/ ResumeAtLearner(i, m)
    \/ Revalidate(i, m) \/ Revalidated(i, m) \/ Disconnect(i, m)
    \/ Touch(i, m) \/ AnswerPing(i, m) \/ HearReport(i, m) \/ Expire(i, m)
    \/ PrepareOpen(i, m) \/ PrepareClose(i, m) \/ Admit(i, m) \/ DenyMoved(i, m) \/ DenyExpired(i, m)
    \/ ApplyOpen(i, m) \/ ApplyClose(i, m)

-----------------------------------------------------------------------------
(* The surroundings *)

Last(seq)              == seq[Len(seq)]
Input(type, s)         == [type |-> type, session |-> s]
Leaders                == {i \in Server : Is(i, "LEADER")}
Propose(kind, s, cxid) == proposed' = Append(proposed, [kind |-> kind, session |-> s, cxid |-> cxid])
Holds(txns, kind, s)   == \E n \in DOMAIN txns : txns[n].kind = kind /\ txns[n].session = s
NoAnswerFor(i)         == \A j \in Server : \A n \in DOMAIN outbox[j] : outbox[j][n].type = "Revalidated" => outbox[j][n].to # i

\* What a leader has not committed when the next one starts is lost. Until then, Commit may keep any prefix of it.
Commit == /\ proposed # <<>> /\ history' = Append(history, Head(proposed)) /\ proposed' = Tail(proposed)
          /\ UNCHANGED <<server, outbox, trees, clients>>

ChangeRole(i) ==
    /\ \/ /\ (\A j \in Server : Is(j, "IDLE")) /\ applied[i] = history
          /\ Lead(i, [type |-> "Serve", leading |-> TRUE]) /\ proposed' = <<>>
       \/ /\ Leaders # {} /\ applied[i] = history /\ NoAnswerFor(i)
          /\ Follow(i, [type |-> "Serve", leading |-> FALSE]) /\ UNCHANGED proposed
       \/ Stop(i, [type |-> "Stop"]) /\ UNCHANGED proposed
    /\ UNCHANGED <<history, trees, clients>>

\* Each write creates an ephemeral, and "close" removes its session's. No commit overtakes an answer from the leader.
Apply(i) ==
    /\ Len(applied[i]) < Len(history) /\ NoAnswerFor(i)
    /\ LET t == history[Len(applied[i]) + 1]
       IN  /\ applied' = [applied EXCEPT ![i] = Append(@, t)]
           /\ CASE t.kind = "open"  -> ApplyOpen(i, Input("Opened", t.session)) /\ UNCHANGED ephemerals
                [] t.kind = "close" -> /\ ApplyClose(i, Input("Closed", t.session))
                                       /\ ephemerals' = [ephemerals EXCEPT ![i] = {e \in @ : e.owner # t.session}]
                [] t.kind = "write" -> /\ ephemerals' = [ephemerals EXCEPT ![i] = @ \cup {[path |-> t.cxid, owner |-> t.session]}]
                                       /\ UNCHANGED <<server, outbox>>
    /\ UNCHANGED <<proposed, history, clients>>

Snap(i) ==
    /\ \E j \in Leaders : /\ Len(applied[j]) > Len(applied[i]) /\ Load(i, [type |-> "Loaded", table |-> server[j].table])
                          /\ applied' = [applied EXCEPT ![i] = applied[j]]
                          /\ ephemerals' = [ephemerals EXCEPT ![i] = ephemerals[j]]
    /\ UNCHANGED <<proposed, history, clients>>

Judge(i, m) == \/ Admit(i, m) /\ Propose("write", m.session, m.cxid)
               \/ (DenyMoved(i, m) \/ DenyExpired(i, m)) /\ UNCHANGED proposed

Deliver(j) ==
    /\ outbox[j] # <<>>
    /\ \E i \in Server : LET m == Head(outbox[j]) IN
           \/ PrepareOpen(i, m) /\ Propose("open", m.session, 0)
           \/ PrepareClose(i, m) /\ Propose("close", m.session, 0)
           \/ Judge(i, m)
           \/ (Revalidate(i, m) \/ Revalidated(i, m) \/ HearReport(i, m)) /\ UNCHANGED proposed
           \/ m.type = "Deny" /\ Does(j, m, server[j], <<>>) /\ UNCHANGED proposed
    /\ UNCHANGED <<history, trees, clients>>

\* Time passes, learners are pinged, and connections break.
Wait(i) ==
    /\ \/ server' = [server EXCEPT ![i].fresh = {}] /\ UNCHANGED outbox
       \/ server[i].touched # {} /\ AnswerPing(i, [type |-> "Pinged"])
       \/ \E s \in Session : Expire(i, Input("TimedOut", s)) \/ Disconnect(i, Input("Disconnected", s))
    /\ UNCHANGED <<proposed, history, trees, clients>>

\* A client may turn to another server at any time, whether or not the last one has noticed.
Connect(i, s) ==
    /\ client[s].at = Nobody \/ Holds(history, "open", s)
    /\ LET m == [type |-> "Connect", session |-> s, new |-> client[s].at = Nobody, seen |-> Last(replies[s]), applied |-> Len(applied[i])]
       IN  \/ (Create(i, m) \/ ResumeAtLeader(i, m) \/ ResumeAtLearner(i, m)) /\ client' = [client EXCEPT ![s].at = i]
           \/ Refuse(i, m) /\ UNCHANGED client
    /\ UNCHANGED <<proposed, history, trees, replies>>

\* A read is answered from the server's own tree. The last reply is enough to hold the next one against.
Read(i, s) ==
    /\ client[s].at = i /\ Touch(i, Input("Touch", s))
    /\ LET z == Len(applied[i]) IN replies' = [replies EXCEPT ![s] = IF z < Last(@) THEN Append(@, z) ELSE <<z>>]
    /\ UNCHANGED <<proposed, history, trees, client>>

Write(i, s) ==
    /\ client[s].at = i /\ Stage(i, s) = "ACCEPTED" /\ client' = [client EXCEPT ![s].cxid = @ + 1]
    /\ LET m == [type |-> "Check", session |-> s, via |-> i, cxid |-> client[s].cxid + 1]
       IN  IF Is(i, "LEADER") THEN Judge(i, m) ELSE Does(i, m, server[i], <<m>>) /\ UNCHANGED proposed
    /\ UNCHANGED <<history, trees, replies>>

Next == Commit \/ \E i \in Server : \/ ChangeRole(i) \/ Apply(i) \/ Snap(i) \/ Deliver(i) \/ Wait(i)
                                    \/ \E s \in Session : Connect(i, s) \/ Read(i, s) \/ Write(i, s)

-----------------------------------------------------------------------------
(* The guarantees. Each ranges over the DOMAIN of what it reads, so it can be asked of a part of a real run. *)

\* [ephemeral-outlives-session] On every server, each ephemeral node belongs to a session that is open there.
EphemeralsHaveSessions ==
    \A i \in DOMAIN ephemerals : \A e \in ephemerals[i] : e.owner \in server[i].table

\* [session-comes-back] Once a session is closed, it is never opened again and none of its writes takes effect.
SessionsStayClosed ==
    \A i \in DOMAIN applied : \A m \in DOMAIN applied[i] :
        applied[i][m].kind = "close" =>
            \A n \in (m + 1)..Len(applied[i]) : applied[i][n].session = applied[i][m].session => applied[i][n].kind = "close"

\* [closed-session-served] No server serves a session whose close it has applied.
ClosedSessionsAreNotServed ==
    \A i \in DOMAIN applied : \A s \in DOMAIN server[i].attached : Stage(i, s) = "ACCEPTED" => ~Holds(applied[i], "close", s)

\* [client-writes-reordered] A client's writes take effect in the order that it sent them, across reconnects too.
WritesKeepClientOrder ==
    \A i \in DOMAIN applied : \A m, n \in DOMAIN applied[i] :
        LET t == applied[i][m]  u == applied[i][n]
        IN  m < n /\ t.kind = "write" /\ u.kind = "write" /\ t.session = u.session => t.cxid < u.cxid

\* [client-reads-backwards] No reply shows a client an older state than an earlier reply did, on whichever server.
ReadsAreMonotonic ==
    \A s \in DOMAIN replies : \A n \in 2..Len(replies[s]) : replies[s][n - 1] <= replies[s][n]
=============================================================================
