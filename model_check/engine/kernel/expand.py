"""The inner loop: from states to those of their successors that are new.

Following one cascade at a time would stall on every table look-up and mispredict every loop's end. So the steps of a
few dozen states run together as a batch, in stages, each a flat loop with hardly a branch. Every step has its own
copy of its state, and all share one queue of signals, which keeps the order within each. Lists are appended a whole
cache line at a time, and a result that is not wanted is written anyway and then overwritten.

A state that needs something which the tables lack is put off, and reported with what it needs.
"""

from typing import NamedTuple

from model_check.engine.kernel.machine import (
    add_line,
    compiled,
    copy_line,
    inner,
    least_in_line,
    matches,
    observe,
    prefetch,
    raw,
)
from model_check.engine.kernel.prints import AHEAD, bucket, insert
from model_check.engine.kernel.tables import IDLE, Tables, find
from model_check.engine.layout import (
    AT_REST,
    BACKLOG,
    BOUND,
    CELL,
    CELL_SHIFT,
    FAIR,
    FAULT,
    GOLDEN,
    LANES,
    LENGTH,
    LENGTH_SHIFT,
    MOVES,
    PRINT,
    REACTION_WORDS,
    SIGNAL,
    SIGNAL_BITS,
    START_SHIFT,
    STATUS,
    STEP_SHIFT,
    UNKNOWN,
    URGE,
    VIEWS,
    VISIBLE,
    Array,
)

BATCH_STEPS = 256
BATCH_STATES = 128
ROW_LANES = 16  # values in a cache line
PATIENCE = 512  # states put off before it is better to go and learn

# Indices of `Output.counts`.
FOUND, PUT_OFF, WANTED, TRANSITIONS, MET_BOUND, DEADLOCKED, NODES, EDGES, NEED_STEPS, NEED_FIRINGS = range(10)


class Mode(NamedTuple):
    symmetry: bool
    partial_order: bool
    deadlock: bool
    goals: int  # the bits of the liveness goals; the graph is recorded where one is false


class Batch(NamedTuple):
    """A worker's scratch space."""

    # For each state.
    parents: Array  # [state, cell], padded to whole cache lines
    parent_print: Array
    answer: Array
    put_off: Array
    busy: Array  # whether a fair move changes it or meets a bound
    hurried: Array  # whether it has an eager step
    degree: Array  # how many of its edges were recorded
    # For each step.
    rows: Array  # [step, cell]
    parent: Array
    status: Array
    change: Array  # of the fingerprint
    traits: Array
    # For each step that leads to another state.
    taken: Array
    prints: Array
    # For each firing. The first firings are the moves.
    queue: Array
    fired: Array
    sums: Array


class Output(NamedTuple):
    counts: Array
    rows: Array  # of new states
    prints: Array
    trail: Array  # the serial number of the parent << SIGNAL_BITS | the move
    put_off: Array
    wanted: Array  # [n, (state, the key of a reaction, or a negative key if it is the state that is new)]
    used: Array  # for each reaction, whether it was part of a step that happened
    nodes: Array  # [n, (serial number, fingerprint, answer, degree)]
    edges: Array  # [n, (fingerprint of the target or 0 past a bound, urge | move)], in the order of the nodes


@inner
def _want(out: Output, state: int, key: int) -> None:
    counts, wanted = raw(out.counts), raw(out.wanted)
    if counts[WANTED] < len(out.wanted):
        wanted[2 * counts[WANTED]] = state
        wanted[2 * counts[WANTED] + 1] = key
        counts[WANTED] += 1


@inner
def _answer(tables: Tables, batch: Batch, start: int) -> int:
    """The bits that the questions give for the state at `start`, or a negative key for one that is new."""
    questions, values, answers, row = raw(tables.questions), raw(tables.values), raw(tables.answers), raw(batch.parents)
    bits = at = 0
    while at < len(tables.questions):
        question, end = questions[at], at + 2 + questions[at + 1]
        key = question + 1
        for reads in range(at + 2, end):
            key += values[row[start + questions[reads]] * tables.values.shape[1] + VIEWS + question]
        entry = find(answers, len(tables.answers), 2, key)
        if entry < 0:
            return int(key | -(2**63))
        bits |= answers[entry + 1]
        at = end
    return bits


@inner
def _gather(tables: Tables, batch: Batch, out: Output, states: Array, todo: Array, first: int) -> tuple[int, int]:
    """Take states from `todo` and queue their moves. Gives how many of each, or -1 moves if they do not fit."""
    source, values, signals = raw(states), raw(tables.values), raw(tables.signals)
    parents, queue = raw(batch.parents), raw(batch.queue)
    cells, stride, width = states.shape[1], batch.parents.shape[1], tables.values.shape[1]
    count = steps = 0
    while steps < BATCH_STEPS and count < BATCH_STATES and first + count < len(todo):
        state, before, fingerprint, new = raw(todo)[first + count], steps, 0, 0
        for cell in range(cells):
            value = source[state * cells + cell]
            parents[count * stride + cell] = value
            moves = observe(values, value * width + MOVES)
            fingerprint += values[value * width + PRINT]
            new += value * (moves == 0)
            start, length = moves >> START_SHIFT, moves >> LENGTH_SHIFT & LENGTH
            if steps + length > len(batch.status):
                return count, -1
            copy_line(queue, steps, signals, start, count << STEP_SHIFT)
            if length > LANES:
                for more in range(LANES, length, LANES):
                    copy_line(queue, steps + more, signals, start + more, count << STEP_SHIFT)
            steps += length
        answer = -new if new else _answer(tables, batch, count * stride)
        if answer < 0:
            _want(out, state, answer)
            steps = before
        raw(batch.parent_print)[count] = fingerprint
        raw(batch.answer)[count] = answer
        raw(batch.put_off)[count] = answer < 0
        raw(batch.busy)[count] = raw(batch.hurried)[count] = raw(batch.degree)[count] = 0
        count += 1
    return count, steps


@inner
def _begin(batch: Batch, steps: int) -> None:
    """Give each move a copy of its state to work on."""
    queue, rows, parents, stride = raw(batch.queue), raw(batch.rows), raw(batch.parents), batch.rows.shape[1]
    for step in range(steps):
        state = queue[step] >> STEP_SHIFT
        queue[step] += (step - state) << STEP_SHIFT
        raw(batch.parent)[step] = state
        raw(batch.status)[step] = raw(batch.change)[step] = 0
        cell = 0
        while cell < stride:
            copy_line(rows, step * stride + cell, parents, state * stride + cell, 0)
            cell += ROW_LANES


@inner
def _cascade(tables: Tables, batch: Batch, out: Output, todo: Array, first: int, steps: int) -> int:
    """Deliver signals until none is left. Gives the number of firings, or -1 if they do not fit."""
    queue, rows, status, change = raw(batch.queue), raw(batch.rows), raw(batch.status), raw(batch.change)
    reactions, signals, fired = raw(tables.reactions), raw(tables.signals), raw(batch.fired)
    slots, stride, room = len(tables.reactions), batch.rows.shape[1], len(batch.fired)
    head, tail = 0, steps
    while head < tail:
        signal = queue[head]
        step = signal >> STEP_SHIFT
        cell = step * stride + (signal >> CELL_SHIFT & CELL)
        key = rows[cell] << SIGNAL_BITS | signal & SIGNAL
        key ^= (key ^ IDLE) & -status[step] >> 63  # once a step is refused, the rest of it does nothing
        at = find(reactions, slots, REACTION_WORDS, key)
        if at < 0:
            status[step], fired[head] = UNKNOWN, 0
            raw(batch.put_off)[raw(batch.parent)[step]] = 1
            _want(out, raw(todo)[first + raw(batch.parent)[step]], key)
        else:
            after, sent = reactions[at + 2], reactions[at + 3]
            change[step] += reactions[at + 1]
            rows[cell], fired[head] = after, after >> 32
            status[step] |= sent & STATUS
            start, length = sent >> START_SHIFT, sent >> LENGTH_SHIFT & LENGTH
            if tail + length > room:
                return -1
            copy_line(queue, tail, signals, start, step << STEP_SHIFT)
            if length > LANES:
                for more in range(LANES, length, LANES):
                    copy_line(queue, tail + more, signals, start + more, step << STEP_SHIFT)
            tail += length
        head += 1
    return tail


@inner
def _mark_used(batch: Batch, out: Output, firings: int) -> None:
    queue, status, fired, used = raw(batch.queue), raw(batch.status), raw(batch.fired), raw(out.used)
    for firing in range(firings):
        used[fired[firing] & (status[queue[firing] >> STEP_SHIFT] - 1) >> 63] = True


@inner
def _collect(batch: Batch, out: Output, steps: int) -> int:
    """List the steps that happen and change the state, with the fingerprints of where they lead."""
    status, change, parent, taken = raw(batch.status), raw(batch.change), raw(batch.parent), raw(batch.taken)
    count = statuses = 0
    for step in range(steps):
        state = parent[step]
        taken[count] = step
        raw(batch.prints)[count] = raw(batch.parent_print)[state] + change[step]
        count += ((status[step] | raw(batch.put_off)[state]) == 0) & (change[step] != 0)
        statuses |= status[step]
    raw(out.counts)[MET_BOUND] |= statuses & BOUND
    return count


@inner
def _possible(batch: Batch, step: int) -> bool:
    status = raw(batch.status)[step]
    return bool((status == BOUND) | (status == 0) & (raw(batch.change)[step] != 0))


@inner
def _find_busy(batch: Batch, steps: int) -> None:
    for step in range(steps):
        fair = raw(batch.queue)[step] & URGE == FAIR
        raw(batch.busy)[raw(batch.parent)[step]] |= fair & _possible(batch, step)


@inner
def _keep_eager(tables: Tables, batch: Batch, steps: int, firings: int, count: int) -> int:
    """Where a state has eager steps, drop its others. See `Cell.eager`."""
    traits, taken, hurried, parent = raw(batch.traits), raw(batch.taken), raw(batch.hurried), raw(batch.parent)
    for step in range(steps):
        traits[step] = 0
    for firing in range(firings):
        traits[raw(batch.queue)[firing] >> STEP_SHIFT] += raw(tables.traits)[raw(batch.fired)[firing]]
    for index in range(count):
        step = taken[index]
        total, fair = traits[step], raw(batch.queue)[step] & URGE == FAIR
        traits[step] = fair & (total < 0) & (total & (VISIBLE - 1) != 0) & (total & (BACKLOG - VISIBLE) == 0)
        hurried[parent[step]] |= traits[step]
    kept = 0
    for index in range(count):
        step = taken[index]
        taken[kept], raw(batch.prints)[kept] = step, raw(batch.prints)[index]
        kept += traits[step] == hurried[parent[step]]
    return kept


@inner
def _canonise(tables: Tables, batch: Batch, cells: int, count: int) -> None:
    """Give symmetric states one fingerprint: the least of those of all their images."""
    images, rows, sums = raw(tables.images), raw(batch.rows), raw(batch.sums)
    stride, width = batch.rows.shape[1], tables.images.shape[1]
    for index in range(count):
        start, least = raw(batch.taken)[index] * stride, 2**63 - 1
        for lane in range(0, width, LANES):
            copy_line(sums, 0, images, rows[start] * width + lane, 0)
            for cell in range(1, cells):
                add_line(sums, 0, images, rows[start + cell] * width + lane)
            least = min(least, least_in_line(sums, 0))
        raw(batch.prints)[index] = least * GOLDEN  # the least of several is not spread evenly


@inner
def _admit(batch: Batch, out: Output, seen: Array, serials: Array, todo: Array, first: int, count: int) -> None:
    """Put out the successors that have not been seen."""
    table, slots, prints, taken = raw(seen), len(seen), raw(batch.prints), raw(batch.taken)
    for index in range(min(AHEAD, count)):
        prefetch(table, bucket(prints[index], slots))
    doubtful = 0
    for index in range(count):
        prefetch(table, bucket(prints[index + AHEAD], slots))
        fingerprint = prints[index]
        prints[doubtful], taken[doubtful] = fingerprint, taken[index]
        doubtful += matches(table, bucket(fingerprint, slots), fingerprint) == 0
    found, cells, stride = raw(out.counts)[FOUND], out.rows.shape[1], batch.rows.shape[1]
    for index in range(doubtful):
        step, cell = taken[index], 0
        while cell < stride:
            copy_line(raw(out.rows), found * cells + cell, raw(batch.rows), step * stride + cell, 0)
            cell += ROW_LANES
        serial = raw(serials)[raw(todo)[first + raw(batch.parent)[step]]]
        raw(out.trail)[found] = serial << SIGNAL_BITS | raw(batch.queue)[step] & SIGNAL
        raw(out.prints)[found] = prints[index]
        found += insert(table, slots, prints[index])
    raw(out.counts)[FOUND] = found


@inner
def _record(batch: Batch, out: Output, steps: int, goals: int) -> None:
    """Keep the edges that a path could follow for ever while it misses a goal."""
    counts, edges = raw(out.counts), raw(out.edges)
    for step in range(steps):
        state, move = raw(batch.parent)[step], raw(batch.queue)[step] & (URGE | SIGNAL)
        missed = raw(batch.answer)[state] & goals != goals and not raw(batch.put_off)[state]
        if missed and move & URGE != FAULT and _possible(batch, step):
            target = raw(batch.parent_print)[state] + raw(batch.change)[step]
            edges[2 * counts[EDGES]] = 0 if raw(batch.status)[step] else target
            edges[2 * counts[EDGES] + 1] = move
            raw(batch.degree)[state] += 1
            counts[EDGES] += 1


@inner
def _conclude(batch: Batch, out: Output, mode: Mode, serials: Array, todo: Array, first: int, count: int) -> None:
    counts, nodes = raw(out.counts), raw(out.nodes)
    for index in range(count):
        state, answer = raw(todo)[first + index], raw(batch.answer)[index]
        if raw(batch.put_off)[index]:
            raw(out.put_off)[counts[PUT_OFF]] = state
            counts[PUT_OFF] += 1
            continue
        if mode.deadlock and not (raw(batch.busy)[index] | answer & AT_REST | counts[DEADLOCKED]):
            counts[DEADLOCKED] = state + 1
        if answer & mode.goals != mode.goals:
            at = 4 * counts[NODES]
            nodes[at], nodes[at + 1] = raw(serials)[state], raw(batch.parent_print)[index]
            nodes[at + 2], nodes[at + 3] = answer, raw(batch.degree)[index]
            counts[NODES] += 1


@compiled
def expand(
    tables: Tables, batch: Batch, out: Output, mode: Mode, seen: Array, states: Array, serials: Array, todo: Array
) -> int:
    """Expand `states[todo]` until the output is nearly full. Gives how many were expanded or put off."""
    counts, first = raw(out.counts), 0
    room = len(out.prints) - len(batch.status)
    while first < len(todo) and counts[PUT_OFF] < PATIENCE and max(counts[FOUND], counts[NODES], counts[EDGES]) <= room:
        count, steps = _gather(tables, batch, out, states, todo, first)
        _begin(batch, steps)
        firings = _cascade(tables, batch, out, todo, first, steps)
        if firings < 0:
            counts[NEED_STEPS if steps < 0 else NEED_FIRINGS] = 1
            break
        _mark_used(batch, out, firings)
        taken = _collect(batch, out, steps)
        if mode.deadlock:
            _find_busy(batch, steps)
        if mode.goals:
            _record(batch, out, steps, mode.goals)
        if mode.partial_order:
            taken = _keep_eager(tables, batch, steps, firings, taken)
        if mode.symmetry:
            _canonise(tables, batch, states.shape[1], taken)
        counts[TRANSITIONS] += taken
        _admit(batch, out, seen, serials, todo, first, taken)
        _conclude(batch, out, mode, serials, todo, first, count)
        first += count
    return first
