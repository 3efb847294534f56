"""Links a module with those that it extends and instantiates, and applies a model's constants."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from spec.evaluator.errors import Place, TlaError, read_text
from spec.evaluator.resolver import Instance, Primitive, Scope, Symbol, heading, signature
from spec.evaluator.standard import BUILTINS, LANGUAGE, MODULES, PROOF_LIBRARIES
from spec.evaluator.syntax import Node, Source, parse
from spec.evaluator.terms import Bound, Definition, Term, alias, mentions

Declare = Callable[[Bound, Place, bool], Definition]  # a name, its place, and whether it is a variable


class Substitute(NamedTuple):
    """The right side of `Name <- Other` in a configuration."""

    name: str


class Exports(NamedTuple):
    symbols: dict[str, Symbol]
    declared: set[str]  # constants and variables, which EXTENDS passes on and INSTANCE does not


class Model:
    """A root module, linked. A key of `constants` is `Name`, or `Module!Name` to replace it inside that module."""

    def __init__(self, file: Path, constants: Mapping[str, Substitute | None], places: Mapping[str, Place]) -> None:
        self.file = file
        self.sources: dict[Path, Source] = {}
        self.variables: list[str] = []
        self.constants: list[Definition] = []
        self.assumptions: list[Definition] = []
        self.builtins = {name: Primitive(name, Place(file, 1)) for name in BUILTINS}
        self.scopes: list[Scope] = []
        self.linking: list[Path] = []
        self.link(file, self.declare, {})
        self.symbols = self.scopes[-1].symbols
        for name, replacement in constants.items():
            self.override(name, replacement, places.get(name))

    def definition(self, name: str, place: Place | None = None) -> Definition:
        symbol: Symbol | None = Instance(self.symbols)
        for part in name.split("!"):
            symbol = symbol.symbols.get(part) if isinstance(symbol, Instance) else None
        if not isinstance(symbol, Definition):
            raise TlaError(f"{self.file} does not define {name}", place)
        return symbol

    def declare(self, declared: Bound, place: Place, variable: bool) -> Definition:
        if variable:
            self.variables.append(declared.name)
            return Primitive(declared.name, place, variable=True)

        def unset(_: object) -> Term:
            raise TlaError(f"the constant {declared.name} is given no value", place)

        self.constants.append(Definition(declared.name, [Bound("_") for _ in range(declared.arity)], place, unset))
        return self.constants[-1]

    def override(self, key: str, replacement: Substitute | None, place: Place | None) -> None:
        module, _, name = key.rpartition("!")
        inside = [scope.symbols.get(name) for scope in self.scopes if scope.source.file.stem == module]
        if name in MODULES.get(module, ()):
            inside = [self.builtins[name]]
        for target in [each for each in inside if isinstance(each, Definition)] or [self.definition(key, place)]:
            if isinstance(target, Primitive):
                if target.kind == "variable":
                    raise TlaError(f"{name} is a variable, not a constant", target.place)
                target.overridden = True
            other = self.definition(replacement.name, place) if replacement else None
            if other and len(other.parameters) != len(target.parameters):
                raise TlaError(f"{other.name} cannot replace {name}: their numbers of arguments differ", other.place)
            target.resolve = _replacement(key, other, target.place)

    def link(self, file: Path, declare: Declare, extended: dict[Path, Exports]) -> Exports:
        """`extended` holds the modules of one instance: one that is extended twice declares its names once."""
        if file not in self.sources:
            self.sources[file] = parse(file, read_text(file))
        if file not in extended:
            self.linking.append(file)
            module = _Module(self, self.sources[file], declare, extended)
            self.linking.pop()
            self.scopes.append(module.scope)
            extended[file] = module.exports
        return extended[file]

    def imported(self, name: str, place: Place, declare: Declare, extended: dict[Path, Exports]) -> Exports:
        file = self.file.with_name(f"{name}.tla")
        if name in MODULES or name in PROOF_LIBRARIES:
            return Exports({each: self.builtins[each] for each in MODULES.get(name, ())}, set())
        if file in self.linking:
            raise TlaError(f"the module {name} depends on itself", place)
        if not file.is_file():
            supported = ", ".join(MODULES)
            raise TlaError(f"the module {name} is not beside this file, nor a supported one ({supported})", place)
        return self.link(file, declare, extended)


def _replacement(key: str, other: Definition | None, place: Place) -> Callable[[Sequence[Bound | Definition]], Term]:
    return lambda given: Term("call" if other else "given", mentions(given, place), place, other or key)


class _Module:
    """Reads one module's declarations, in order."""

    def __init__(self, model: Model, source: Source, declare: Declare, extended: dict[Path, Exports]) -> None:
        self.model, self.declare, self.extended = model, declare, extended
        self.scope = Scope(source, {name: model.builtins[name] for name in LANGUAGE}, {})
        self.exports = Exports({}, set())
        for unit in source.units:
            local = unit.kind == "local"
            for name, symbol in self.read(unit.args[0] if local else unit):
                self.add(name, symbol, unit)
                if not local:
                    self.exports.symbols[name] = symbol

    def add(self, name: str, symbol: Symbol, unit: Node) -> None:
        known = self.scope.symbols.setdefault(name, symbol)
        same = isinstance(known, Definition) and isinstance(symbol, Definition) and known.place == symbol.place
        if known is not symbol and not (same and unit.kind in ("extends", "instance", "local")):
            raise self.scope.error(f"{name} is defined twice", unit)
        self.scope.visible_from.setdefault(name, unit.end)

    def read(self, unit: Node) -> list[tuple[str, Symbol]]:
        scope, place = self.scope, self.scope.source.place(unit)
        match unit.kind:
            case "extends":
                modules = [self.model.imported(name, place, self.declare, self.extended) for name in unit.args]
                self.exports.declared.update(*(module.declared for module in modules))
                return [item for module in modules for item in module.symbols.items()]
            case "constants" | "variables":
                declared = [Bound(each) if isinstance(each, str) else signature(each) for each in unit.args]
                self.exports.declared.update(each.name for each in declared)
                return [(each.name, self.declare(each, place, unit.kind == "variables")) for each in declared]
            case "recursive":
                scope.visible_from.update({signature(each).name: unit.end for each in unit.args})
                return []
            case "assume":
                assumption = Definition("ASSUME", (), place, lambda _: scope.term(unit.args[-1]))
                if self.declare == self.model.declare:
                    self.model.assumptions.append(assumption)
                return [(name, assumption) for name in unit.args[:-1]]
            case "instance":
                return list(self.instantiate(unit).items())
            case "named_instance":
                name, parameters = heading(unit)
                if parameters:
                    return [(name, Instance({}, parameterised=True))]
                return [(name, Instance(self.instantiate(unit.args[-1])))]
        definition = scope.define(unit, local=False)
        return [(definition.name, definition)]

    def instantiate(self, unit: Node) -> dict[str, Symbol]:
        scope, place = self.scope, self.scope.source.place(unit)
        module, *substitutions = unit.args
        given: dict[str, Node] = dict(each.args for each in substitutions)

        def substitute(declared: Bound, *_: object) -> Definition:
            if declared.name not in given and declared.name not in scope.symbols:
                raise TlaError(f"INSTANCE {module} needs a value for {declared.name}", place)
            same_name = unit._replace(kind="name", args=(unit._replace(kind="part", args=(declared.name,)),))
            node = given.get(declared.name, same_name)
            return Definition(
                declared.name,
                [Bound("_") for _ in range(declared.arity)],
                place,
                lambda args: alias("", scope.argument(node, declared.arity), declared.arity).resolve(args),
            )

        exports = self.model.imported(module, place, substitute, {})
        for name in given.keys() - exports.declared:
            raise TlaError(f"{module} has no constant or variable {name}", place)
        return {name: symbol for name, symbol in exports.symbols.items() if name not in exports.declared}
