-------------------------------- MODULE zab --------------------------------
(***************************************************************************)
(* ZooKeeper Atomic Broadcast: discovery, synchronization and broadcast.   *)
(*                                                                         *)
(* An action belongs to one server. It reads that server's record and at   *)
(* most one message, so a single server can be followed through the spec.  *)
(* Each write to disk is an action of its own: a crash can fall between    *)
(* any two.                                                                *)
(*                                                                         *)
(* Election is reduced to Lead and Follow, which promise almost nothing.   *)
(* ZAB is safe whoever wins; fle.tla only makes it likely to get on.       *)
(***************************************************************************)
EXTENDS Integers, Sequences, FiniteSets, TLC, history

CONSTANTS Server,         \* ids, from 1
          Voter,          \* the servers that are not observers
          IsQuorum(_, _)  \* whether, for server i, the set S is a quorum

VARIABLES server,  \* server[i]: see Restarted
          net,     \* net[i][j]: the messages on their way from i to j, oldest first
          past     \* what has happened so far; only the properties read it

vars == <<server, net, past>>

Nobody  == -1
Unknown == <<-1, -1>>  \* in place of a zxid
NoOne   == <<>>        \* the function with no arguments

Restarted(acceptedEpoch, currentEpoch, history) ==
    [ \* On disk
      acceptedEpoch |-> acceptedEpoch,  \* the highest epoch promised
      currentEpoch  |-> currentEpoch,   \* the epoch whose leader's history was adopted
      history       |-> history,
      \* In memory
      memory    |-> history,       \* the history, with what has yet to reach the disk
      applied   |-> Len(history),  \* nothing on disk says what was committed, so all of it is applied
      phase     |-> "election",
      leader    |-> Nobody,
      epoch     |-> 0,             \* the epoch being set up or served
      \* In a leader's memory
      supporters |-> {},           \* the voters that have answered in this phase
      learners   |-> NoOne,        \* learners[j]: how far connected learner j has come
      acked      |-> NoOne ]       \* acked[j]: the last uncommitted zxid that voter j has logged

Idle(s) == Restarted(s.acceptedEpoch, s.currentEpoch, s.history)

Init == /\ server = [i \in Server |-> Restarted(0, 0, <<>>)]
        /\ net = [i \in Server |-> [j \in Server |-> <<>>]]
        /\ past = NoPast

-----------------------------------------------------------------------------
(* The parts that actions are made of *)

Leads(i, phases)   == server[i].leader = i /\ server[i].phase \in phases
Follows(i, phases) == server[i].leader \notin {i, Nobody} /\ server[i].phase \in phases
At(i, stages)      == {j \in DOMAIN server[i].learners : server[i].learners[j].stage \in stages}
Stage(stage)       == [stage |-> stage, zxid |-> Unknown]
Only(f, keys)      == [k \in keys |-> f[k]]
Without(f, key)    == Only(f, DOMAIN f \ {key})
Applied(s)         == SubSeq(s.memory, 1, s.applied)
Unapplied(s)       == SubSeq(s.memory, s.applied + 1, Len(s.memory))

Arrives(j, i, type) == net[j][i] # <<>> /\ Head(net[j][i]).type = type
Message(j, i)       == Head(net[j][i])

Become(i, s) == server' = [server EXCEPT ![i] = s]
Take(j, i)   == net' = [net EXCEPT ![j][i] = Tail(@)]
Send(i, receivers, messages(_)) ==
    net' = [net EXCEPT ![i] = [j \in Server |-> IF j \in receivers THEN @[j] \o messages(j) ELSE @[j]]]
Tell(i, j, message) == net' = [net EXCEPT ![i][j] = Append(@, message)]

Proposal(txn) == [type |-> "PROPOSAL", txn |-> txn]
Commit(txn)   == [type |-> "COMMIT", zxid |-> txn.zxid]

\* A transaction is delivered when it is visible on a serving server.
Deliver(s) == past' = IF s.phase = "broadcast" THEN WithDelivered(past, s.epoch, Applied(s)) ELSE past

-----------------------------------------------------------------------------
(* Election's contract: any voter may think it has won, and anyone may think that of any other voter. *)

MayElect(i, leader) == leader \in Voter

Lead(i) ==
    /\ server[i].phase = "election" /\ MayElect(i, i)
    /\ Become(i, [server[i] EXCEPT !.phase = "gather", !.leader = i, !.supporters = {i},
                                   !.epoch = server[i].acceptedEpoch + 1])
    /\ UNCHANGED <<net, past>>

Follow(i, j) ==
    /\ server[i].phase = "election" /\ j # i /\ MayElect(i, j)
    /\ Become(i, [server[i] EXCEPT !.phase = "gather", !.leader = j])
    /\ Tell(i, j, [type |-> "FOLLOWERINFO", acceptedEpoch |-> server[i].acceptedEpoch])
    /\ UNCHANGED past

-----------------------------------------------------------------------------
(* Discovery: a quorum promises a new epoch to a leader whose history is at least as recent as theirs. *)

\* The new epoch exceeds every epoch reported until a quorum has reported. Latecomers change nothing.
LeaderReceivesInfo(i, j) ==
    /\ server[i].leader = i /\ Arrives(j, i, "FOLLOWERINFO")
    /\ LET s == [server[i] EXCEPT !.learners = (j :> Stage("connected")) @@ @]
       IN  Become(i, IF s.phase # "gather" THEN s
                     ELSE [s EXCEPT !.epoch = Max(@, Message(j, i).acceptedEpoch + 1),
                                    !.supporters = @ \cup ({j} \cap Voter)])
    /\ Take(j, i) /\ UNCHANGED past

ChooseEpoch(i) ==
    /\ Leads(i, {"gather"}) /\ IsQuorum(i, server[i].supporters)
    /\ Become(i, [server[i] EXCEPT !.phase = "discovery", !.acceptedEpoch = server[i].epoch, !.supporters = {i}])
    /\ UNCHANGED <<net, past>>

OfferEpoch(i, j) ==
    /\ Leads(i, {"discovery", "sync", "broadcast"}) /\ j \in At(i, {"connected"})
    /\ Become(i, [server[i] EXCEPT !.learners[j] = Stage("offered")])
    /\ Tell(i, j, [type |-> "LEADERINFO", epoch |-> server[i].epoch])
    /\ UNCHANGED past

\* A lower epoch is refused. An equal one was promised before, perhaps to another leader, so it cannot be promised now.
AcceptEpoch(i, j) ==
    /\ Follows(i, {"gather"}) /\ j = server[i].leader /\ Arrives(j, i, "LEADERINFO")
    /\ Message(j, i).epoch >= server[i].acceptedEpoch
    /\ LET epoch == Message(j, i).epoch
       IN  Become(i, [server[i] EXCEPT !.epoch = epoch, !.acceptedEpoch = epoch,
                                       !.phase = IF epoch > server[i].acceptedEpoch THEN "promised" ELSE "rejoined"])
    /\ Take(j, i) /\ UNCHANGED past

\* One that makes no promise may withhold its zxid, to be sent a snapshot.
AckEpoch(i) ==
    /\ Follows(i, {"promised", "rejoined"})
    /\ LET s == server[i]
       IN  \E zxid \in {LastZxid(s.history)} \cup (IF s.phase = "rejoined" THEN {Unknown} ELSE {}) :
               Tell(i, s.leader, [type |-> "ACKEPOCH", zxid |-> zxid,
                                  currentEpoch |-> IF s.phase = "promised" THEN s.currentEpoch ELSE -1])
    /\ Become(i, [server[i] EXCEPT !.phase = "discovery"])
    /\ UNCHANGED past

IsAhead(m, s) == \/ m.currentEpoch > s.currentEpoch
                 \/ m.currentEpoch = s.currentEpoch /\ Before(LastZxid(s.history), m.zxid)

\* Until a quorum has promised, the leader has nothing to do with a learner that is ahead of it.
LeaderReceivesAckEpoch(i, j) ==
    /\ j \in At(i, {"offered"}) /\ Arrives(j, i, "ACKEPOCH")
    /\ LET m == Message(j, i)
           s == server[i]
           promise == s.phase = "discovery" /\ m.currentEpoch # -1
       IN  /\ promise => ~IsAhead(m, s)
           /\ Become(i, [s EXCEPT !.learners[j] = [stage |-> "answered", zxid |-> m.zxid],
                                  !.supporters = IF promise THEN @ \cup ({j} \cap Voter) ELSE @])
    /\ Take(j, i) /\ UNCHANGED past

\* The leader's own history is now that of the new epoch.
StartSync(i) ==
    /\ Leads(i, {"discovery"}) /\ IsQuorum(i, server[i].supporters)
    /\ Become(i, [server[i] EXCEPT !.phase = "sync", !.currentEpoch = server[i].epoch, !.supporters = {i}])
    /\ UNCHANGED <<net, past>>

-----------------------------------------------------------------------------
(* Synchronization: a quorum stores the leader's history, and only then adopts its epoch. *)

RECURSIVE Committing(_)
Committing(txns) == IF txns = <<>> THEN <<>> ELSE <<Proposal(Head(txns)), Commit(Head(txns))>> \o Committing(Tail(txns))

\* Every way to give history h to a learner whose last zxid is given. Releases differ in which they pick.
SyncPackets(mode, h, zxid) ==
    LET shared == UpTo(h, zxid)
        rest   == Committing(SubSeq(h, Len(shared) + 1, Len(h)))
    IN  CASE mode = "SNAP"  -> <<[type |-> "SNAP", history |-> h]>>
          [] mode = "TRUNC" -> <<[type |-> "TRUNC", zxid |-> LastZxid(shared)]>> \o rest
          [] mode = "DIFF"  -> <<[type |-> "DIFF"]>> \o rest

Fits(mode, h, zxid) ==
    CASE mode = "SNAP"  -> TRUE
      [] mode = "TRUNC" -> zxid # Unknown /\ LastZxid(UpTo(h, zxid)) # zxid
      [] mode = "DIFF"  -> LastZxid(UpTo(h, zxid)) = zxid

\* Open proposals go along. The learner may lose its copies of them on the way, so its old acks no longer count.
SyncLearner(i, j, mode) ==
    /\ Leads(i, {"sync", "broadcast"}) /\ j \in At(i, {"answered"})
    /\ LET s == server[i]
           open == IF j \in Voter THEN Unapplied(s) ELSE <<>>
       IN  /\ Fits(mode, Applied(s), s.learners[j].zxid)
           /\ Send(i, {j}, LAMBDA k : SyncPackets(mode, Applied(s), s.learners[j].zxid)
                                      \o [n \in 1..Len(open) |-> Proposal(open[n])]
                                      \o <<[type |-> "NEWLEADER", epoch |-> s.epoch]>>)
           /\ Become(i, [s EXCEPT !.learners[j] = Stage("syncing"), !.acked = Without(@, j)])
    /\ UNCHANGED past

BeginSync(i, j, mode) ==
    /\ Follows(i, {"discovery"}) /\ j = server[i].leader /\ Arrives(j, i, mode)
    /\ LET base == CASE mode = "DIFF"  -> server[i].history
                     [] mode = "TRUNC" -> UpTo(server[i].history, Message(j, i).zxid)
                     [] mode = "SNAP"  -> Message(j, i).history
       IN  Become(i, [server[i] EXCEPT !.phase = "sync", !.memory = base, !.applied = Len(base)])
    /\ Take(j, i) /\ UNCHANGED past

ReceiveNewLeader(i, j) ==
    /\ Follows(i, {"sync"}) /\ j = server[i].leader /\ Arrives(j, i, "NEWLEADER")
    /\ Message(j, i).epoch = server[i].epoch
    /\ Become(i, [server[i] EXCEPT !.phase = "newleader"])
    /\ Take(j, i) /\ UNCHANGED past

\* The disk comes to hold the first n transactions in memory: by an append, a truncation or a snapshot.
\* A sync stores only what is committed, and may take open proposals off the disk.
Persist(i, n) ==
    /\ server[i].phase \in {"sync", "newleader", "synced", "broadcast"}
    /\ LET s    == server[i]
           kept == IF s.phase \in {"sync", "newleader"} THEN Applied(s) ELSE s.memory
       IN  n \in Len(CommonPrefix(s.history, kept))..Len(kept)
    /\ Become(i, [server[i] EXCEPT !.history = SubSeq(server[i].memory, 1, n)])
    /\ UNCHANGED <<net, past>>

\* History first. A server with the new epoch and the old history could win an election and lose what is committed.
AdoptEpoch(i) ==
    /\ Follows(i, {"newleader"})
    /\ IsPrefix(Applied(server[i]), server[i].history) /\ IsPrefix(server[i].history, server[i].memory)
    /\ Become(i, [server[i] EXCEPT !.phase = "adopted", !.currentEpoch = server[i].epoch])
    /\ UNCHANGED <<net, past>>

AckNewLeader(i) ==
    /\ Follows(i, {"adopted"})
    /\ Become(i, [server[i] EXCEPT !.phase = "synced"])
    /\ Tell(i, server[i].leader, [type |-> "ACK", zxid |-> <<server[i].epoch, 0>>])
    /\ UNCHANGED past

LeaderReceivesAckNewLeader(i, j) ==
    /\ j \in At(i, {"syncing"}) /\ Arrives(j, i, "ACK") /\ Message(j, i).zxid = <<server[i].epoch, 0>>
    /\ Become(i, [server[i] EXCEPT !.learners[j] = Stage("synced"),
                                   !.supporters = IF server[i].phase = "sync" THEN @ \cup ({j} \cap Voter) ELSE @])
    /\ Take(j, i) /\ UNCHANGED past

\* All that the leader began with is hereby committed, whether or not it was before.
Establish(i) ==
    /\ Leads(i, {"sync"}) /\ IsQuorum(i, server[i].supporters)
    /\ Become(i, [server[i] EXCEPT !.phase = "broadcast", !.supporters = {}])
    /\ past' = WithEstablished(past, server[i].epoch, i, server[i].memory)
    /\ UNCHANGED net

SendUpToDate(i, j) ==
    /\ Leads(i, {"broadcast"}) /\ j \in At(i, {"synced"})
    /\ Become(i, [server[i] EXCEPT !.learners[j] = Stage("serving")])
    /\ Tell(i, j, [type |-> "UPTODATE"])
    /\ UNCHANGED past

ReceiveUpToDate(i, j) ==
    /\ Follows(i, {"synced"}) /\ j = server[i].leader /\ Arrives(j, i, "UPTODATE")
    /\ LET s == [server[i] EXCEPT !.phase = "broadcast"] IN Become(i, s) /\ Deliver(s)
    /\ Take(j, i)

-----------------------------------------------------------------------------
(* Broadcast. Learners that are still synchronizing get live traffic too. *)

Listeners(i) == At(i, {"syncing", "synced", "serving"})
Listening(i, j) == Follows(i, {"sync", "synced", "broadcast"}) /\ j = server[i].leader

\* The proposal leaves before the leader has logged it.
Propose(i, txn) ==
    /\ Leads(i, {"broadcast"})
    /\ Epoch(txn.zxid) = server[i].epoch /\ Counter(txn.zxid) > 0 /\ Before(LastZxid(server[i].memory), txn.zxid)
    /\ Become(i, [server[i] EXCEPT !.memory = Append(@, txn)])
    /\ Send(i, Listeners(i) \cap Voter, LAMBDA j : <<Proposal(txn)>>)
    /\ past' = WithProposed(past, Append(server[i].memory, txn))

ReceiveProposal(i, j) ==
    /\ Listening(i, j) /\ Arrives(j, i, "PROPOSAL")
    /\ Become(i, [server[i] EXCEPT !.memory = Append(@, Message(j, i).txn)])
    /\ Take(j, i) /\ UNCHANGED past

\* Only what is on disk is acknowledged.
Acknowledge(i, zxid) ==
    /\ Follows(i, {"broadcast"}) /\ i \in Voter
    /\ \E txn \in Range(server[i].history) : txn.zxid = zxid
    /\ Tell(i, server[i].leader, [type |-> "ACK", zxid |-> zxid])
    /\ UNCHANGED <<server, past>>

Open(s, acked) == Only(acked, {j \in DOMAIN acked : Before(LastZxid(Applied(s)), acked[j])})

LeaderReceivesAck(i, j) ==
    /\ j \in At(i, {"serving"}) \cap Voter /\ Arrives(j, i, "ACK")
    /\ Become(i, [server[i] EXCEPT !.acked = Open(server[i], (j :> Message(j, i).zxid) @@ @)])
    /\ Take(j, i) /\ UNCHANGED past

\* The oldest open proposal commits once a quorum has logged it. The leader need not be one of them.
CommitNext(i) ==
    /\ Leads(i, {"broadcast"}) /\ Unapplied(server[i]) # <<>>
    /\ LET txn == Head(Unapplied(server[i]))
           s   == [server[i] EXCEPT !.applied = @ + 1]
       IN  /\ IsQuorum(i, {j \in DOMAIN s.acked : ~Before(s.acked[j], txn.zxid)}
                          \cup (IF Len(s.history) >= s.applied THEN {i} ELSE {}))
           /\ Become(i, [s EXCEPT !.acked = Open(s, @)])
           /\ Send(i, Listeners(i), LAMBDA j : IF j \in Voter THEN <<Commit(txn)>> ELSE <<[type |-> "INFORM", txn |-> txn]>>)
           /\ Deliver(s)

\* A follower applies what is committed without waiting for its own disk.
ReceiveCommit(i, j) ==
    /\ Listening(i, j) /\ Arrives(j, i, "COMMIT")
    /\ Unapplied(server[i]) # <<>> /\ Head(Unapplied(server[i])).zxid = Message(j, i).zxid
    /\ LET s == [server[i] EXCEPT !.applied = @ + 1] IN Become(i, s) /\ Deliver(s)
    /\ Take(j, i)

ReceiveInform(i, j) ==
    /\ Listening(i, j) /\ Arrives(j, i, "INFORM")
    /\ LET s == [server[i] EXCEPT !.memory = Append(@, Message(j, i).txn), !.applied = @ + 1]
       IN  Become(i, s) /\ Deliver(s)
    /\ Take(j, i)

-----------------------------------------------------------------------------
(* Faults. Either end of a connection may give it up at any time, and the other finds out when it will. *)

\* A server that leaves its role, by a crash or by choice, keeps only its disk.
Leave(i) ==
    /\ server[i].phase # "election"
    /\ Become(i, Idle(server[i]))
    /\ UNCHANGED <<net, past>>

\* What the learner has said so far still counts.
DropLearner(i, j) ==
    /\ j \in DOMAIN server[i].learners
    /\ Become(i, [server[i] EXCEPT !.learners = Without(@, j)])
    /\ UNCHANGED <<net, past>>

\* Messages to an end that is closed are lost, and a connection that has not been accepted may be refused.
Discard(j, i) ==
    /\ net[j][i] # <<>> /\ j \notin DOMAIN server[i].learners
    /\ server[i].leader # j \/ Arrives(j, i, "FOLLOWERINFO")
    /\ net' = [net EXCEPT ![j][i] = <<>>]
    /\ UNCHANGED <<server, past>>

\* A new connection carries nothing from an old one.
Unconnected(i, j) == net[i][j] = <<>> /\ net[j][i] = <<>> /\ i \notin DOMAIN server[j].learners

-----------------------------------------------------------------------------
Modes == {"DIFF", "TRUNC", "SNAP"}

\* Everything but Propose and Acknowledge, whose arguments a model must bound.
Step(i) ==
    \/ Lead(i) \/ ChooseEpoch(i) \/ AckEpoch(i) \/ StartSync(i) \/ AdoptEpoch(i) \/ AckNewLeader(i)
    \/ Establish(i) \/ CommitNext(i) \/ Leave(i)
    \/ \E n \in 0..Len(server[i].memory) : Persist(i, n)
    \/ \E j \in Server \ {i} :
           \/ (Unconnected(i, j) /\ Follow(i, j)) \/ DropLearner(i, j) \/ Discard(j, i)
           \/ LeaderReceivesInfo(i, j) \/ OfferEpoch(i, j) \/ AcceptEpoch(i, j)
           \/ LeaderReceivesAckEpoch(i, j) \/ ReceiveNewLeader(i, j) \/ LeaderReceivesAckNewLeader(i, j)
           \/ SendUpToDate(i, j) \/ ReceiveUpToDate(i, j)
           \/ ReceiveProposal(i, j) \/ LeaderReceivesAck(i, j) \/ ReceiveCommit(i, j) \/ ReceiveInform(i, j)
           \/ \E mode \in Modes : SyncLearner(i, j, mode) \/ BeginSync(i, j, mode)

Next(Txn) == \E i \in Server : Step(i) \/ \E txn \in Txn : Propose(i, txn) \/ Acknowledge(i, txn.zxid)

-----------------------------------------------------------------------------
(* The guarantees *)

Delivered == {d.history : d \in past.delivered}
Proposed  == {Last(h) : h \in past.proposed}

\* [two-leaders-in-epoch] At most one server is ever established as the leader of an epoch.
OneLeaderPerEpoch ==
    \A a, b \in past.established : a.epoch = b.epoch => a.leader = b.leader

\* [zxid-reused] A zxid names at most one transaction.
UniqueZxids ==
    Cardinality({txn.zxid : txn \in Proposed}) = Cardinality(Proposed)

\* [committed-lost] Every established leader begins with all that was delivered in earlier epochs.
Durability ==
    \A d \in past.delivered, e \in past.established :
        d.epoch < e.epoch => Range(d.history) \subseteq Range(e.history)

\* [histories-diverge] Of any two delivered histories, one is a prefix of the other.
Agreement ==
    \A g, h \in Delivered : IsPrefix(g, h) \/ IsPrefix(h, g)

\* [txn-never-proposed] Only transactions that an established leader proposed are delivered, each at most once.
Integrity ==
    \A h \in Delivered : Range(h) \subseteq Proposed /\ Cardinality(Range(h)) = Len(h)

\* [order-differs] Servers deliver the transactions that they have in common in the same order.
TotalOrder ==
    \A g, h \in Delivered : Among(g, Range(h)) = Among(h, Range(g))

\* [local-order-broken] A transaction is delivered only after all that its leader proposed before it in that epoch.
LocalPrimaryOrder ==
    \A h \in Delivered, p \in past.proposed :
        Last(p) \in Range(h) => LET epoch == Epoch(Last(p).zxid) IN IsPrefix(OfEpoch(p, epoch), OfEpoch(h, epoch))

\* [global-order-broken] Transactions of an earlier epoch are delivered before those of a later one.
GlobalPrimaryOrder ==
    \A h \in Delivered : \A n \in 2..Len(h) : Epoch(h[n - 1].zxid) <= Epoch(h[n].zxid)

\* [primary-integrity-broken] Before a leader proposes anything, it holds every transaction of an earlier epoch
\* that is ever delivered.
PrimaryIntegrity ==
    \A h \in Delivered, p \in past.proposed :
        {txn \in Range(h) : Epoch(txn.zxid) < Epoch(Last(p).zxid)} \subseteq Range(p)
=============================================================================
