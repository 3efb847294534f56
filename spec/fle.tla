-------------------------------- MODULE fle --------------------------------
(***************************************************************************)
(* Fast Leader Election. Servers pass on the best vote that they know of,  *)
(* until a quorum holds the same one and nothing better turns up.          *)
(*                                                                         *)
(* It does not give a unique leader: two servers may be LEADING at once.   *)
(* Discovery, in zab.tla, sorts that out.                                  *)
(*                                                                         *)
(* An action reads one server's record and at most one notification. A     *)
(* link holds the last notification sent on it, which may arrive any       *)
(* number of times, or never.                                              *)
(***************************************************************************)
EXTENDS Integers, FiniteSets, TLC

CONSTANTS Server, Voter, IsQuorum(_, _)

VARIABLES peer,  \* peer[i]: see Down
          mail,  \* mail[i][j]: the last notification from i to j, as a set of at most one
          cast   \* what has happened so far; only the properties read it

vars == <<peer, mail, cast>>

\* A vote names a candidate, with the currentEpoch and last zxid that it stood with.
NoVote == [epoch |-> -1, zxid |-> <<-1, -1>>, leader |-> -1]
NoOne  == <<>>

Beats(v, w) ==
    LET a == <<v.epoch, v.zxid[1], v.zxid[2], v.leader>>
        b == <<w.epoch, w.zxid[1], w.zxid[2], w.leader>>
    IN  \E n \in 1..4 : a[n] > b[n] /\ \A m \in 1..(n - 1) : a[m] = b[m]
Better(v, w) == IF Beats(v, w) THEN v ELSE w

Settled(state, round, vote) ==
    [state |-> state, round |-> round, vote |-> vote,
     own        |-> NoVote,  \* the vote that it began this election with
     received   |-> NoOne,   \* received[j]: j's last notification in this round
     outside    |-> NoOne,   \* outside[j]: j's last notification since it ceased LOOKING
     finalizing |-> FALSE]

\* The round is not on disk.
Down == Settled("DOWN", 0, NoVote)

NoneCast == [votes   |-> {},  \* [voter, vote, own]: each vote held, and the one that its holder had stood with
             winners |-> {}]  \* the candidates that some server settled on

Init == /\ peer = [i \in Server |-> Down]
        /\ mail = [i \in Server |-> [j \in Server |-> {}]]
        /\ cast = NoneCast

-----------------------------------------------------------------------------
Notification(p) == [state |-> p.state, round |-> p.round, vote |-> p.vote]

Send(i, receivers, p) ==
    mail' = [mail EXCEPT ![i] = [j \in Server |-> IF j \in receivers \ {i} THEN {Notification(p)} ELSE @[j]]]

WithVote(c, i, vote, own) == IF i \in Voter THEN [c EXCEPT !.votes = @ \cup {[voter |-> i, vote |-> vote, own |-> own]}] ELSE c
WithWinner(c, leader)     == [c EXCEPT !.winners = @ \cup {leader}]

Become(i, q) ==
    /\ peer' = [peer EXCEPT ![i] = q]
    /\ cast' = CASE q.state = "LOOKING" -> WithVote(cast, i, q.vote, q.own)
                 [] q.state = "DOWN"    -> cast
                 [] OTHER               -> WithWinner(cast, q.vote.leader)

\* Servers that have settled agree if they name the same leader and epoch; others only if all is the same.
Agree(m, n) == IF m.state # "LOOKING" /\ n.state # "LOOKING"
               THEN m.vote.leader = n.vote.leader /\ m.vote.epoch = n.vote.epoch
               ELSE m.vote = n.vote /\ m.round = n.round

Backers(box, n) == {j \in DOMAIN box : Agree(box[j], n)}

\* A server's own vote is in its ballot box too.
Ballots(i, p) == IF i \in Voter THEN (i :> Notification(p)) @@ p.received ELSE p.received
Tallied(i, p) == [p EXCEPT !.finalizing = IsQuorum(i, Backers(Ballots(i, p), Notification(p)))]

Role(i, leader) == IF leader = i THEN "LEADING" ELSE IF i \in Voter THEN "FOLLOWING" ELSE "OBSERVING"

\* While it waits to finalize, a server discards all but a better vote.
Heeds(i, j, n) ==
    /\ peer[i].state = "LOOKING" /\ j \in Voter /\ n.vote.leader \in Voter
    /\ peer[i].finalizing => Beats(n.vote, peer[i].vote)

-----------------------------------------------------------------------------
\* On starting, or on losing its role, a server votes for itself in a new round. Observers do not stand.
StartElection(i, epoch, zxid) ==
    /\ peer[i].state # "LOOKING"
    /\ LET own == IF i \in Voter THEN [epoch |-> epoch, zxid |-> zxid, leader |-> i] ELSE NoVote
           q   == Tallied(i, [Settled("LOOKING", peer[i].round + 1, own) EXCEPT !.own = own])
       IN  Become(i, q) /\ Send(i, Voter, q)

Resend(i) == peer[i].state = "LOOKING" /\ Send(i, Voter, peer[i]) /\ UNCHANGED <<peer, cast>>

\* A later round empties the ballot box. The server falls back on its own vote, not on the one that it had adopted.
JoinRound(i, j, n) ==
    /\ Heeds(i, j, n) /\ n.state = "LOOKING" /\ n.round > peer[i].round
    /\ LET q == Tallied(i, [peer[i] EXCEPT !.round = n.round, !.vote = Better(n.vote, peer[i].own), !.received = j :> n])
       IN  Become(i, q) /\ Send(i, Voter, q)

CountVote(i, j, n) ==
    /\ Heeds(i, j, n) /\ n.state = "LOOKING" /\ n.round = peer[i].round
    /\ LET q == Tallied(i, [peer[i] EXCEPT !.vote = Better(n.vote, @), !.received = (j :> n) @@ @])
       IN  Become(i, q) /\ Send(i, IF q.vote = peer[i].vote THEN {} ELSE Voter, q)

\* A vote of an earlier round is not counted, but a better one still ends the wait.
SkipVote(i, j, n) ==
    /\ Heeds(i, j, n) /\ n.state = "LOOKING" /\ n.round < peer[i].round
    /\ Become(i, [peer[i] EXCEPT !.finalizing = FALSE]) /\ UNCHANGED mail

\* Observers, servers in an earlier round, and all who ask a settled server, are told how things stand.
Answer(i, j, n) ==
    /\ peer[i].state # "DOWN" /\ i \in Voter /\ n.state = "LOOKING"
    /\ j \notin Voter \/ peer[i].state # "LOOKING" \/ n.round < peer[i].round
    /\ Send(i, {j}, peer[i]) /\ UNCHANGED <<peer, cast>>

\* The wait has passed in silence. The candidate is not asked.
Finalize(i) ==
    /\ peer[i].finalizing
    /\ Become(i, Settled(Role(i, peer[i].vote.leader), peer[i].round, peer[i].vote)) /\ UNCHANGED mail

\* A server joins a running ensemble when a quorum names one leader, and that leader says that it is LEADING.
HearSettled(i, j, n) ==
    /\ Heeds(i, j, n) /\ n.state \in {"FOLLOWING", "LEADING"}
    /\ LET leader == n.vote.leader
           now    == n.round = peer[i].round
           q      == [peer[i] EXCEPT !.finalizing = FALSE, !.outside = (j :> n) @@ @,
                                     !.received = IF now THEN (j :> n) @@ @ ELSE @]
           Shows(box) == /\ IsQuorum(i, Backers(box, n))
                         /\ IF leader = i THEN now ELSE leader \in DOMAIN box /\ box[leader].state = "LEADING"
       IN  Become(i, IF (now /\ Shows(Ballots(i, q))) \/ Shows(q.outside)
                     THEN Settled(Role(i, leader), n.round, n.vote) ELSE q)
    /\ UNCHANGED mail

\* Once synchronized, members put the new epoch in their vote, so that their answers to a newcomer agree.
UpdateVote(i, epoch) ==
    /\ peer[i].state \notin {"DOWN", "LOOKING"}
    /\ Become(i, [peer[i] EXCEPT !.vote.epoch = epoch]) /\ UNCHANGED mail

Crash(i) == peer[i].state # "DOWN" /\ Become(i, Down) /\ UNCHANGED mail

Receive(i, j, n) == JoinRound(i, j, n) \/ CountVote(i, j, n) \/ SkipVote(i, j, n) \/ Answer(i, j, n) \/ HearSettled(i, j, n)

\* Everything that election does of its own accord. ZAB calls StartElection and UpdateVote.
Step(i) == Resend(i) \/ Finalize(i) \/ \E j \in Server : \E n \in mail[j][i] : Receive(i, j, n)

Next(Epochs, Zxids) ==
    \E i \in Server : \/ Step(i) \/ Crash(i)
                      \/ \E epoch \in Epochs : UpdateVote(i, epoch) \/ \E zxid \in Zxids : StartElection(i, epoch, zxid)

-----------------------------------------------------------------------------
(* The guarantees *)

\* [vote-forged] Every vote names a voter, with an epoch and a zxid that this voter stood with.
VotesAreGenuine ==
    \A v \in cast.votes : \E w \in cast.votes : w.voter = v.vote.leader /\ w.own = v.vote

\* [vote-for-stale-candidate] No server votes for a candidate whose epoch and zxid are behind its own.
VotesAreForTheRecent ==
    \A v \in cast.votes : ~Beats(v.own, v.vote)

\* [elected-by-minority] A server settles only on a candidate that a quorum has voted for.
ElectedByQuorum ==
    \A leader \in cast.winners : IsQuorum(leader, {v.voter : v \in {w \in cast.votes : w.vote.leader = leader}})
=============================================================================
