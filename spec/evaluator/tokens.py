"""The tokens of a TLA+ module or configuration, without comments and proofs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from spec.evaluator.errors import Place, TlaError


def _ranges(*rows: tuple[int, int, str]) -> dict[str, tuple[int, int]]:
    return {symbol: (low, high) for low, high, symbols in rows for symbol in symbols.split()}


# Precedence is a range: two operators whose ranges overlap need parentheses.
INFIX = _ranges(
    (1, 1, "=>"),
    (2, 2, "<=> ~> -+->"),
    (3, 3, "/\\ \\/"),
    (5, 5, r"= # < > <= >= \in \notin \subseteq \subset \supseteq \supset \prec \preceq \succ \succeq \ll \gg"),
    (5, 5, r"\sqsubset \sqsubseteq \sqsupset \sqsupseteq \sim \simeq \approx \asymp \cong \doteq \propto"),
    (5, 5, "|- |= -| =| := ::="),
    (5, 14, r"\cdot"),
    (6, 6, "@@"),
    (7, 7, ":> <:"),
    (8, 8, r"\cup \cap \ "),
    (9, 9, ".. ..."),
    (9, 13, r"!! ## $ $$ ?? \sqcap \sqcup \uplus"),
    (9, 14, r"\wr"),
    (10, 10, r"+ ++ \oplus"),
    (10, 11, "% %% | ||"),
    (10, 13, r"\X"),
    (11, 11, r"- -- \ominus"),
    (13, 13, r"* ** / // & && \div \o \odot \oslash \otimes \bullet \star \bigcirc"),
    (14, 14, "^ ^^"),
)
PREFIX = _ranges(
    (4, 4, "~"), (4, 15, "[] <> ENABLED UNCHANGED"), (8, 8, "SUBSET UNION"), (9, 9, "DOMAIN"), (12, 12, "-")
)
_SPELLINGS = r"""
    /\ \land; \/ \lor; ~ \lnot \neg; <=> \equiv; # /=; <= =< \leq; >= \geq; \cup \union; \cap \intersect;
    \X \times; \o \circ; \oplus (+); \ominus (-); \odot (.); \oslash (/); \otimes (\X); \A \forall; \E \exists;
    CONSTANT CONSTANTS; VARIABLE VARIABLES; ASSUME ASSUMPTION AXIOM; THEOREM LEMMA PROPOSITION COROLLARY
"""
SYNONYMS = {word: row.split()[0] for row in _SPELLINGS.split(";") for word in row.split()}
_PUNCTUATION = "== <- -> |-> << >> >>_ ]_ :: ' ^+ ^* ^#"
_SYMBOLS = {symbol for symbol in (*INFIX, *PREFIX, *SYNONYMS, *_PUNCTUATION.split()) if not symbol[-1].isalpha()}
_TOKEN = re.compile(
    "|".join(
        [
            r"(?P<blank>\s+|\\\*.*)",
            r"(?P<comment>\(\*)",
            r"(?P<end>={4,})",
            r"(?P<rule>-{4,})",
            r"(?P<step><(?:\d+|[*+])>(?!>)\w*\.*)",
            r'(?P<string>"(?:[^"\\\n]|\\.)*")',
            r"(?P<fair>[WS]F_)",
            r"(?P<name>[0-9_]*[A-Za-z]\w*)",
            r"(?P<number>\d+(?:\.\d+)?|\\[bB][01]+\b|\\[oO][0-7]+\b|\\[hH][0-9a-fA-F]+\b)",
            r"(?P<symbol>\\[A-Za-z]+|" + "|".join(map(re.escape, sorted(_SYMBOLS, key=len, reverse=True))) + "|.)",
        ]
    ),
    re.ASCII,
)
_COMMENT_MARK = re.compile(r"\(\*|\*\)")
_DEFINITION = re.compile(r"\w+\s*(\([^=]*\)|\[[^=]*\]|[^\w\s]\S*\s*\w+)?\s*==(?!=)")
_DECLARATIONS = {"CONSTANT", "VARIABLE", "ASSUME", "INSTANCE", "LOCAL", "RECURSIVE"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}


class Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int
    start: int
    end: int


def unquote(literal: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), literal[1:-1])


def scan(text: str, file: Path, start: int = 0) -> Iterator[Token]:
    line = text.count("\n", 0, start) + 1
    while match := _TOKEN.match(text, start):
        kind, end = str(match.lastgroup), match.end()
        if kind == "comment":
            end = _comment_end(text, start, Place(file, line))
        elif kind != "blank":
            column = len(text[text.rfind("\n", 0, start) + 1 : start].expandtabs())
            yield Token(kind, SYNONYMS.get(match[0], match[0]), line, column, start, end)
        line += text.count("\n", start, end)
        start = end


def _comment_end(text: str, start: int, place: Place) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "(*" else -1
        if depth == 0:
            return mark.end()
    raise TlaError("this comment is never closed", place)


def without_proofs(tokens: Iterator[Token], text: str) -> Iterator[Token]:
    """Drop each theorem with its proof: all up to the next declaration that is not part of a proof step."""
    theorem: Token | None = None
    previous, open_lets, in_steps = "", 0, False
    for token in tokens:
        if token.text in ("THEOREM", "USE", "HIDE") and not (theorem and token.text != "THEOREM"):
            theorem, open_lets, in_steps = token, 0, False
        elif theorem:
            open_lets += (token.text == "LET") - (token.text == "IN")
            in_steps |= token.kind == "step"
            declares = token.text in _DECLARATIONS or _DEFINITION.match(text, token.start)
            continues = open_lets or previous in ("THEOREM", "==", "DEFINE", "SUFFICES", "NEW", "ASSUME", ",")
            nested = in_steps and token.column > theorem.column
            if token.kind in ("rule", "end") or (declares and not continues and not nested):
                theorem = None
        if not theorem:
            yield token
        previous = token.text
