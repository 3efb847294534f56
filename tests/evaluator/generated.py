"""Hypothesis strategies for well-typed TLA+ expressions, as text.

In a form, `$T` is a random expression of type T. `$T:U` is one in which the name that the form binds, `?`, has type U.
"""

import re

from hypothesis import strategies as st

# I integer, B boolean, S set of integers, Q sequence of integers, R record, F function on integers, P set of sets
STATE = {
    "I": ("n", "2"),
    "Q": ("q", "<<3, 0, 1>>"),
    "F": ("f", "(0 :> 4 @@ 2 :> 1)"),
    "R": ("r", "[a |-> 1, b |-> TRUE]"),
}
LEAVES = {
    "I": ["0", "1", "2", "3", "(-1)", "n", "q[1]", "f[2]", "r.a"],
    "B": ["TRUE", "FALSE", "r.b"],
    "S": ["{}", "{1}", "{1, 2}", "{0, 3}", "(1..n)"],
    "Q": ["<<>>", "<<1>>", "<<2, 1>>", "q"],
    "R": ["[b |-> FALSE, a |-> 0]", "r"],
    "F": ["<<>>", "<<5>>", "(2 :> 0)", "f", "q"],
    "P": ["{}", "{{}}", "{{1}, {0, 2}}"],
}
FORMS = {
    "I": r"""$I + $I; $I - $I; ($I * $I) % 7; $I \div 2; -$I; ($I % 3) ^ 2; Len($Q); Cardinality($S); Cardinality($P);
        $R.a; Head(Append($Q, $I)); CHOOSE ? \in $S \cup {9} : ? = 9 \/ $B:I; ($F @@ (1 :> 0))[1]; Sum($Q);
        [? \in Int |-> $I:I][$I]; Twice(LAMBDA ? : $I:I, $I); CASE $B -> $I [] $B -> $I [] OTHER -> $I;
        [?, y? \in 0..1 |-> $I:I + y?][0, 1]; First($I, Head(<<>>));
        LET g?[? \in Nat] == IF ? = 0 THEN $I ELSE g?[? - 1] + $I:I IN g?[2]""",
    "B": r"""$B /\ $B; $B \/ $B; ~$B; $B => $B; $B <=> $B; $I < $I; $I >= $I; $I = $I; $S = $S; $Q # $Q; $F = $F;
        $I \in $S; $I \notin $S; $S \subseteq $S; $S \in $P; $S \in SUBSET $S; $I \in Nat \ $S; $Q \in Seq($S);
        $F \in [$S -> Nat]; $F \in [DOMAIN f -> $S]; $R \in [a : $S, b : BOOLEAN]; <<$I, $I>> \in Nat \X $S; $R.b;
        \A ? \in $S : $B:I; \E ? \in $P : $B:S; \E ?, y? \in $S : ? < y? /\ $B:I; $S \subseteq Nat;
        $R = $R; $I \in {? \in Nat : $B:I}; $I \in $S \cup Nat""",
    "S": r"""{$I, $I}; ($I % 4)..($I % 5); $S \cup $S; $S \cap $S; $S \ $S; $S \cap Nat; DOMAIN $F; DOMAIN $Q; UNION $P;
        {? \in $S : $B:I}; {$I:I : ? \in $S}; {? + y? : <<?, y?>> \in $S \X $S}; CHOOSE ? \in $P \cup {$S} : TRUE;
        {?.a : ? \in [a : $S, b : {$B}]}; {?[0] : ? \in [{0, 1} -> $S]}""",
    "Q": r"""<<$I, $I>>; Append($Q, $I); $Q \o $Q; Tail(Append($Q, $I)); SubSeq($Q \o <<7, 8>>, 1 + ($I % 3), 2);
        SelectSeq($Q, LAMBDA ? : $B:I); [? \in 1..($I % 4) |-> $I:I]; [$Q EXCEPT ![$I] = @ + $I]; SortSeq($Q, <);
        CHOOSE ? \in {$Q, $Q} : TRUE""",
    "R": r"""[a |-> $I, b |-> $B]; [$R EXCEPT !.a = @ - $I, !.b = ~@]; ("a" :> $I) @@ $R;
        [<<$R>> EXCEPT ![1].a = $I, ![1]["a"] = @ + 1][1]""",
    "F": r"""[? \in $S |-> $I:I]; $I :> $I; $F @@ $F; [$F EXCEPT ![$I] = $I]; $Q""",
    "P": r"""SUBSET ($S \cap 0..2); {$S, $S}; $P \cup $P; {$S:I : ? \in $S}; {? \in $P : $B:S}""",
}
ANY_TYPE = r"IF $B THEN $T ELSE $T; LET ? == $S IN $T:S; LET o?(?) == $T:I IN o?($I)"
HELPERS = """
RECURSIVE Sum(_)
Sum(s) == IF s = <<>> THEN 0 ELSE Head(s) + Sum(Tail(s))
Twice(Op(_), x) == Op(Op(x))
First(x, y) == x
"""


def forms(kind):
    return [form.strip() for form in f"{FORMS[kind]}; {ANY_TYPE.replace('$T', f'${kind}')}".split(";")]


@st.composite
def filled(draw, form, depth, bound=()):
    name = f"v{depth}"

    def operand(match):
        kind, inner = match[1], (*bound, (match[2], name)) if match[2] else bound
        if depth == 0 or draw(st.integers(0, 3)) == 0:
            return draw(st.sampled_from([name for of, name in inner if of == kind] * 4 + LEAVES[kind]))
        return draw(filled(draw(st.sampled_from(forms(kind))), depth - 1, inner))

    return "(" + re.sub(r"\$(\w)(?::(\w))?", operand, form.replace("?", name)) + ")"


def expressions():
    """One expression for each form, with random operands."""
    return [filled(form, 2) for kind in FORMS for form in forms(kind)]
