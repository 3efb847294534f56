------------------------------ MODULE history ------------------------------
(***************************************************************************)
(* Zxids, histories, and the record of the past that the properties read.  *)
(*                                                                         *)
(* A zxid is <<epoch, counter>>. A transaction is a record with a zxid;    *)
(* ZAB never looks at the rest. A history is a sequence of transactions.   *)
(***************************************************************************)
EXTENDS Integers, Sequences

Epoch(zxid)   == zxid[1]
Counter(zxid) == zxid[2]
Before(y, z)  == Epoch(y) < Epoch(z) \/ (Epoch(y) = Epoch(z) /\ Counter(y) < Counter(z))
Max(a, b)     == IF a < b THEN b ELSE a

Range(h)          == {h[n] : n \in DOMAIN h}
Last(h)           == h[Len(h)]
LastZxid(h)       == IF h = <<>> THEN <<0, 0>> ELSE Last(h).zxid
IsPrefix(g, h)    == Len(g) <= Len(h) /\ g = SubSeq(h, 1, Len(g))
UpTo(h, zxid)     == SelectSeq(h, LAMBDA txn : ~Before(zxid, txn.zxid))
OfEpoch(h, epoch) == SelectSeq(h, LAMBDA txn : Epoch(txn.zxid) = epoch)
Among(h, txns)    == SelectSeq(h, LAMBDA txn : txn \in txns)

CommonPrefix(g, h) ==
    LET forks == {n \in 1..(Len(g) + 1) : n > Len(g) \/ n > Len(h) \/ g[n] # h[n]}
    IN  SubSeq(g, 1, (CHOOSE n \in forks : \A m \in forks : n <= m) - 1)

-----------------------------------------------------------------------------
NoPast == [established |-> {},  \* [epoch, leader, history]: what each established leader began with
           proposed    |-> {},  \* each proposal, as its leader's history up to and including it
           delivered   |-> {}]  \* [epoch, history]: the longest histories visible in each epoch

WithDelivered(p, epoch, history) ==
    LET same == {d \in p.delivered : d.epoch = epoch}
    IN  IF \E d \in same : IsPrefix(history, d.history) THEN p
        ELSE [p EXCEPT !.delivered = (@ \ {d \in same : IsPrefix(d.history, history)})
                                        \cup {[epoch |-> epoch, history |-> history]}]

WithEstablished(p, epoch, leader, history) ==
    [WithDelivered(p, epoch, history)
        EXCEPT !.established = @ \cup {[epoch |-> epoch, leader |-> leader, history |-> history]}]

WithProposed(p, history) == [p EXCEPT !.proposed = @ \cup {history}]
=============================================================================
