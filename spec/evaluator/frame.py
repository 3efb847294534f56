"""How definitions and calls become Python functions.

A definition becomes one function for each mode in which it is used; one in a LET becomes a closure. Each takes the
state `s`, the next state's updates `t`, and then its arguments. TLA+ passes arguments unevaluated. Passing their values
comes to the same, except where `inlined` says otherwise.

    value, test   a TLA+ value, a Python bool      member, apply   whether it contains, or what it maps, a last argument
    once          a constant, computed once        lazy            a name in a LET, computed once for each state
    step, init    the ways to satisfy an action    explain         `step`, reporting each conjunct that it reaches
"""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from spec.evaluator.errors import TlaError
from spec.evaluator.terms import BINDERS, Bound, Definition, Level, Pattern, Term
from spec.evaluator.writer import Writer

_HUGE = {"Nat", "Int", "STRING", "Seq", "SUBSET", "function_set", "record_set", r"\X"}
_ATOM = re.compile(r"\w+|'\w*'")


def is_huge(term: Term) -> bool:
    """Whether the term may be a set that is infinite, or much larger than its parts."""
    if term.kind == "call":
        return not term.data.recursive and any(map(is_huge, [term.data.body, *term.args]))
    if term.kind in (r"\cup", r"\cap", "\\", "filter", "if", "let", "UNION", "set", "map"):
        return any(map(is_huge, term.args))
    return term.kind in _HUGE


def _worth_remembering(definition: Definition) -> bool:
    """Whether it loops, and its arguments alone decide its value."""
    if definition.local or definition.level > Level.CONSTANT or any(each.arity for each in definition.parameters):
        return False
    terms = [term for each in (definition, *definition.reach()) for term in each.body.walk()]
    calls_python = any(term.kind == "given" and term.args for term in terms)
    loops = definition.recursive or any(term.kind in (*BINDERS, "SelectSeq") for term in terms)
    return bool(definition.parameters) and loops and not calls_python


def tuple_of(codes: Sequence[str]) -> str:
    return f"({''.join(f'{code}, ' for code in codes)})"


class Frame(ABC):
    """Compiles one top-level function. `unit` names the function for a module's definition in a mode."""

    def __init__(self, out: Writer, unit: Callable[[Definition, str], str]) -> None:
        self.out, self.unit = out, unit
        self.state, self.updates = "s", "t"  # the Python names of the current state and of the next one's updates
        self.names: dict[Bound, str] = {}
        self.lets: dict[Definition, tuple[Writer, dict[str, str]]] = {}
        self.counter = itertools.count()
        self.constant: Term | None = None  # the one that this function computes, once

    @abstractmethod
    def value(self, term: Term) -> str: ...

    @abstractmethod
    def body(self, definition: Definition, mode: str, name: str) -> str:
        """What the function `name` returns."""

    # Python's side

    def fresh(self) -> str:
        return f"v{next(self.counter)}"

    def store(self, code: str) -> str:
        name = self.fresh()
        self.out.line(f"{name} = {code}")
        return name

    def atom(self, code: str) -> str:
        return code if _ATOM.fullmatch(code) else self.store(code)

    @contextmanager
    def using(self, **fields: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        yield
        vars(self).update(before)

    @contextmanager
    def at(self, term: Term) -> Iterator[None]:
        out, before = self.out, self.out.place
        out.place = term.place
        yield
        out.place = before

    def located(self, term: Term, write: Callable[[], str]) -> str:
        """Give a term that starts on another line a statement of its own, so that errors name that line."""
        elsewhere = term.place[:2] != self.out.place[:2]
        with self.at(term):
            return self.atom(write()) if elsewhere else write()

    # Definitions

    def define(self, definition: Definition, mode: str, name: str) -> None:
        parameters = [self.bind(each) for each in definition.parameters]
        body, out = definition.body, self.out
        if mode == "once":
            out.line("@cache")
            with out.section(f"def {name}(s={{}}, t=None)"), self.using(constant=body):
                out.line(f"return {self.value(body)}")
            return
        if mode == "apply":
            out.line(f"{name}_results = Results()")
        elif mode == "lazy":
            out.line(f"{name}_state = {name}_value = None")
        elif mode in ("value", "test") and _worth_remembering(definition):
            out.line("@remembered")
        elif mode == "value" and not definition.local and not parameters and definition.level == Level.STATE:
            out.line("@per_state")
        extra = [f"{name}_x"] if mode in ("member", "apply") else []
        header = f"def {name}({', '.join(['s', 't', *parameters, *extra])})"
        with out.section(header), self.at(body), self.using(state="s", updates="t"):
            out.line(f"return {self.body(definition, mode, name)}")

    def function(self, definition: Definition, mode: str) -> str:
        if not definition.local:
            return self.unit(definition, mode)
        gap, known = self.lets[definition]
        if mode not in known:
            known[mode] = self.fresh()
            with self.using(out=Writer(definition.place, gap.depth), names={**self.names}, lets={**self.lets}):
                gap.lines.append(self.out)
                self.define(definition, mode, known[mode])
        return known[mode]

    def let(self, term: Term) -> Term:
        for definition in term.data:
            self.lets[definition] = self.out.gap(), {}
        return term.args[0]

    def inlined(self, term: Term, assigned: Level = Level.ACTION) -> Term | None:
        """A call as a LET, if an argument cannot be passed by value."""
        definition: Definition = term.data
        primed = any(arg.level > Level.CONSTANT for arg in definition.primed_among(term.args))
        if not definition.recursive:
            by_name = primed or any(arg.level >= assigned or is_huge(arg) for arg in term.args)
            return definition.expand(term.args) if by_name else None
        if primed:
            raise TlaError(f"{definition.name} is recursive and primes a parameter, which is not supported", term.place)
        return None

    def call(self, term: Term, mode: str, *extra: str) -> str:
        args = [self.argument(arg, each.arity) for each, arg in zip(term.data.parameters, term.args, strict=True)]
        return f"{self.function(term.data, mode)}({', '.join([self.state, self.updates, *args, *extra])})"

    def argument(self, term: Term, arity: int) -> str:
        if arity or (term.kind in ("literal", "bound") and not term.args):
            return self.operator(term) if arity else self.value(term)
        name = self.fresh()
        with self.out.section("try"):
            self.out.line(f"{name} = {self.value(term)}")
        self.out.line(f"except ERRORS as error: {name} = Failed(error)")
        return name

    def operator(self, term: Term) -> str:
        if term.kind == "let":
            return self.operator(self.let(term))
        if term.kind == "bound":
            return self.names[term.data]
        return f"partial({self.function(term.data, 'value')}, {self.state}, {self.updates})"

    def named(self, term: Term) -> str:
        definition: Definition = term.data
        if term.unfolded().kind == "variable":
            return self.value(term.unfolded())
        if not term.args and not definition.local and definition.level == Level.CONSTANT:
            return f"{self.unit(definition, 'once')}()"
        if not term.args and definition.local and definition.level < Level.ACTION:
            name = self.function(definition, "lazy")
            return f"({name}_value if {name}_state is {self.state} else {name}({self.state}, {self.updates}))"
        inlined = self.inlined(term)
        return self.value(inlined) if inlined else self.call(term, "value")

    def bind(self, pattern: Pattern) -> str:
        name = self.fresh()
        if isinstance(pattern, Bound):
            self.names[pattern] = name
        return name
