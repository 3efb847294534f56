"""Holding a model to its symmetries in everything that the search learned.

One rule that looks at an id is enough to break a symmetry, and a sample of states will not find it. But a search is
made of the memo's reactions, moves and answers, and these are few enough to check them all, under every renaming.
"""

from collections.abc import Sequence
from functools import cache

from model_check.engine.layout import CELL_SHIFT, SIGNAL, SIGNAL_BITS, URGE
from model_check.engine.memo import Memo
from model_check.engine.model import Kind, Signal
from model_check.engine.questions import Claim
from model_check.engine.result import Unsound


def _by_cell(words: Sequence[int]) -> list[int]:
    """Renaming may reorder signals to different cells, as when they are sent in the order of ids."""
    return sorted(words, key=lambda word: word >> CELL_SHIFT)


def _require_like_views(memo: Memo, claim: Claim) -> None:
    """One example stands for all states with the same views, so those must settle the views of its images."""
    lenses, cell_of = {lens.cell: lens for lens in claim.lenses}, memo.values.cell_of
    renamed: dict[tuple[int, int, int | None], int] = {}
    for value in memo.moves:
        cell = cell_of[value]
        view = lenses[cell](value) if cell in lenses else None
        for turn, image in enumerate(memo.values.images[value]):
            lens = lenses.get(cell_of[image])
            if lens and renamed.setdefault((turn, cell, view), theirs := lens(image)) != theirs:
                raise Unsound("symmetry", f"the property {claim.id} does not look at all the renamed cells alike")


def require_like_properties(memo: Memo) -> None:
    images, turns = memo.values.images, range(1, 1 + len(memo.symmetries))
    claims = [claim for claim in memo.questions.claims if claim.kind is Kind.ALWAYS]
    for claim in claims:
        if len(claim.lenses) > 1:  # otherwise each value has an example of its own
            _require_like_views(memo, claim)
    met: set[tuple[int, ...]] = set()
    firsts = {memo.initial[lens.cell] for claim in claims for lens in claim.lenses}
    cells = {memo.values.cell_of[image] for first in firsts for image in images[first]}  # read before or after renaming
    for row in memo.examples():
        if (read := tuple([row[cell] for cell in cells])) not in met:
            met.add(read)
            for turn in turns:
                # Values are numbered across all cells, so each image knows where it goes.
                image = sorted([images[value][turn] for value in row], key=memo.values.cell_of.__getitem__)
                if broken := next((claim for claim in claims if not claim(image)), None):
                    raise Unsound("symmetry", f"the property {broken.id} changes when the cells are renamed")


def require_like_reactions(memo: Memo) -> None:
    if not all(symmetry.renames_inputs for symmetry in memo.symmetries):
        return
    images, turns = memo.values.images, range(1, 1 + len(memo.symmetries))

    @cache
    def renamed(signal: int, turn: int) -> int:
        symmetry, (cell, input) = memo.symmetries[turn - 1], memo.signals[signal]
        return memo.words_for(cell, [Signal(symmetry.cells.get(cell, cell), symmetry.rename(input))])[0]

    @cache
    def all_renamed(words: tuple[int, ...], turn: int) -> list[int]:
        return _by_cell([renamed(word & SIGNAL, turn) | word & URGE for word in words])

    checked: set[int] = set()
    for value, moves in list(memo.moves.items()):
        for turn in () if value in checked else turns:
            checked.add(image := images[value][turn])
            if sorted(all_renamed(moves, turn)) != list(memo.moves.get(image) or memo.find_moves(image, 0)):
                cell = memo.model.cells[memo.values.cell_of[value]].name
                raise Unsound("symmetry", f"{cell} has other moves when the cells are renamed")
    checked.clear()
    for key, (after, sent, status) in list(memo.reactions.items()):
        for turn in () if key in checked else turns:
            checked.add(image := images[key >> SIGNAL_BITS][turn] << SIGNAL_BITS | renamed(key & SIGNAL, turn) & SIGNAL)
            theirs = memo.reactions.get(image) or memo.learn_reaction(image, 0)
            ours = images[after][turn], all_renamed(sent, turn), status
            if memo.failure or ours != (theirs.after, _by_cell(theirs.sent), theirs.status):
                cell, input = memo.signals[key & SIGNAL]
                raise Unsound("symmetry", f"{cell} reacts to {input!r} differently when the cells are renamed")
