"""Runs the branches and the loops of a nest on batches."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from ndprof.rules.loops.batching import bounds, outside, sharing
from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.batching.bounds import COUNT, LONGEST, Bounds
from ndprof.rules.loops.batching.cells import Cell
from ndprof.rules.loops.batching.operators import binary, truth, unary
from ndprof.rules.loops.batching.scans import Scans
from ndprof.rules.loops.batching.sharing import Shared, Way
from ndprof.rules.loops.batching.values import (
    BOOL,
    INT,
    Axis,
    Level,
    Value,
    cast,
    constant,
    integer,
)
from ndprof.rules.loops.nests.nest import (
    Assign,
    Check,
    If,
    Loop,
    Statement,
    UnbatchableError,
    Update,
    bound_by,
    bound_in,
    counters_of,
    live_before,
    plain,
    walk,
)
from ndprof.rules.loops.nests.polynomials import Polynomial
from ndprof.rules.loops.nests.syntax import filled, is_harmless, is_same, name, nonzero_where


class Vectoriser(Scans):
    def __init__(
        self, batch: Batch, batched: Collection[Loop], passes: Mapping[Loop, float], block: str
    ) -> None:
        """`block` is code for how many passes of the outermost loop go in one batch, if not all."""
        super().__init__(batch)
        self._batched = batched
        self._passes = passes
        self._block = block
        batch.is_blocked = bool(block)
        self._live: dict[Statement, set[str]] = {}
        live_before([batch.nest.loop], batch.nest.outputs, self._live)
        self.assigned = set(self.rebound_in([batch.nest.loop]))

    def block(self, statements: Sequence[Statement]) -> None:
        for position, statement in enumerate(statements):
            self.begin_scans(statements, position)
            match statement:
                case Loop():
                    self.loop(statement)
                case If():
                    self._branch(statement)
                case Check():
                    self._check(statement)
                case _ if self.end_scan(statement) or self.array_scan(statement):
                    pass
                case Assign():
                    self.assign(statement)
                case Update():
                    self.update(statement)

    def loop(self, loop: Loop, body: Callable[[Axis], None] | None = None) -> None:
        """Add a loop. `body` takes the place of its statements, if given."""
        batch, is_batched, passes = self.batch, loop in self._batched, self._passes[loop]
        for node, length in () if batch.levels else batch.nest.lengths:
            given = batch.polynomial(self.value(node))
            if not (given and batch.ensure_equal(given, length)):
                raise UnbatchableError("a pass may read what the pass before left in an array")
        if is_batched and loop.running:
            raise UnbatchableError("it may stop early")
        ends = [
            self.value(each) if each else Value(batch.nest.fresh("end"), INT)
            for each in (loop.start, loop.stop, loop.step)
        ]
        for end in ends:
            if end.guesses and not end.is_integer:
                outside.revise(batch, end, constant(0))
        if (ends[0].varies or ends[1].varies) and ends[2].literal in (1, -1) and not loop.must_run:
            loop, ends = self._over_all_lengths(loop, ends)
        start, stop, step = (None if end.varies else batch.polynomial(end) for end in ends)
        if not (start and stop and step):
            raise UnbatchableError("an inner loop has another length in each pass")
        if not batch.levels:
            batch.header_atoms = start.atoms | stop.atoms | step.atoms
        sign = -1 if batch.proves(-step - 1) else 1
        if not batch.ensure(step * sign - 1):
            raise UnbatchableError("the direction of a loop is not known")
        level = Level(loop.variable, start, stop, step, is_batched, passes, sign)
        if loop.must_run and not batch.ensure(level.spare):
            raise UnbatchableError("a loop's counter is read after it, though it may make no pass")
        limit = bounds.hull(ends[0].bounds, ends[1].bounds._replace(premises=frozenset()))
        if (ends[0].bounds.magnitude <= LONGEST) or not limit.within(bounds.limits(INT)):
            limit = limit._replace(low=max(limit.low, -LONGEST), high=min(limit.high, LONGEST))
        limit = (
            limit._replace(low=ends[0].bounds.low)
            if sign > 0 and ends[0].bounds.low > limit.low
            else limit
        )
        if loop.variable not in batch.surroundings.sizes or (
            step.constant != sign and batch.surroundings.sizes.isdisjoint(counters_of(loop))
        ):  # a short range may yet start far out, or go there in long steps
            far = [start, stop] if step.constant != sign else [start]
            premises = {
                f"abs({end}) < 2**31"
                for end in far
                if abs(end.constant or 0) > LONGEST or (end.atoms and not batch.levels)
            }
            limit = limit._replace(premises=limit.premises | premises)
        elif abs(start.constant or 0) > LONGEST:
            raise UnbatchableError("its Python integers may not fit in 64 bits")
        counter = Value(
            loop.variable, INT, is_weak=True, bounds=limit, polynomial=Polynomial.of(loop.variable)
        )
        if level.is_batched:
            self._batch(loop, level, counter, body or (lambda _: self.block(loop.body)))
        else:
            self._repeat(loop, level, counter)

    def _over_all_lengths(self, loop: Loop, ends: list[Value]) -> tuple[Loop, list[Value]]:
        """Return a loop whose range covers that of every outer pass, and skips what is spare."""
        batch, sign = self.batch, 1 if ends[2].literal == 1 else -1
        start, stop = (batch.keep(batch.exact(each), "end") for each in ends[:2])
        if not (start.is_integer and stop.is_integer):
            raise UnbatchableError("an inner loop has another length in each pass")
        own = [self._given(each) for each in (start, stop)]
        found = [batch.polynomial(each) for each in (start, stop)]
        hull = [
            each and batch.least(each * way, batched=True)
            for each, way in zip(found, (sign, -sign), strict=True)
        ]
        before, counter = "<" if sign > 0 else ">", name(loop.variable)
        if found[0] and found[1] and batch.is_uniform(length := found[1] - found[0]):
            offset, limit = batch.nest.fresh("offset"), Bounds(-LONGEST, LONGEST)
            first = Assign(counter, filled("_0 + _1", own[0], name(offset)))
            wider = replace(loop, variable=offset, body=[first, *loop.body])
            self._live[wider], self._live[first] = self._live[loop], set()
            return wider, [constant(0), integer(length, limit), ends[2]]
        if hull[0] and hull[1]:
            ends[:2] = integer(hull[0] * sign, start.bounds), integer(hull[1] * -sign, stop.bounds)
            tests = [
                filled(f"_0 {before}= _1", own[0], counter),
                filled(f"_0 {before} _1", counter, own[1]),
            ]
            tests = [each for each, end in zip(tests, (start, stop), strict=True) if end.varies]
            guard = If(ast.BoolOp(ast.And(), tests), loop.body, [])
            wider = replace(loop, body=[guard])
        elif loop not in self._batched and sign > 0:
            # The passes of the rows are lined up at their starts.
            start, stop = (
                replace(cast(each, INT), is_weak=True, bounds=COUNT) if each.axes else each
                for each in (start, stop)
            )
            own = [
                self._given(start),
                self._given(batch.keep(binary(batch, "-", stop, start), "lengths", named=True)),
            ]
            batch.require_passes()
            longest = Value(f"{self.value(own[1]).code}.max()", INT, bounds=COUNT, is_volatile=True)
            ends, offset = [constant(0), longest, ends[2]], batch.nest.fresh("offset")
            first = Assign(counter, filled("_0 + _1", own[0], name(offset)))
            guard = If(filled("_0 < _1", name(offset), own[1]), [first, *loop.body], [])
            wider = replace(loop, variable=offset, body=[guard])
        else:
            raise UnbatchableError("an inner loop has another length in each pass")
        self._live[wider] = self._live[loop]
        self._live[guard] = self._live[loop] | live_before(guard.body, set()) | {loop.running}
        return wider, ends

    def _given(self, value: Value) -> ast.expr:
        self.variables[variable := self.batch.nest.fresh("end")] = value
        return name(variable)

    def _repeat(self, loop: Loop, level: Level, counter: Value) -> None:
        batch = self.batch
        if not batch.levels:
            self.shared = self._share(loop, is_outermost=True)
            self.variables |= {key: each.cell.value for key, each in self.shared.items()}
            if any(each.way is not Way.TOTAL for each in self.shared.values()):
                raise UnbatchableError("the order of its passes shows in a variable")
        carried = self._live[loop] | live_before(loop.body, set())
        self._open_cells(loop, loop.body, carried)
        batch.before[level] = batch.lines
        with self.scope(), batch.region() as lines:
            batch.levels.append(level)
            batch.pass_facts += (*level.facts, *loop.facts)
            self.variables[loop.variable] = counter
            self.block(loop.body)
        header = f"for {loop.variable} in {written_range(level.start, level.stop, level.step)}:"
        if loop.running:
            batch.require_passes()
            flag = self.cells[loop.running].value
            is_running = f"{flag.code}.any()" if flag.axes else flag.code
            lines += [f"if not {is_running}:\n    break"] if loop.stop else []
            header = header if loop.stop else f"while {is_running}:"
        batch.emit_block(header, lines)

    def _batch(
        self, loop: Loop, level: Level, counter: Value, body: Callable[[Axis], None]
    ) -> None:
        batch, is_outermost = self.batch, not self.batch.levels
        shared = self._share(loop, is_outermost)
        first, stop, header = level.start, level.stop, ""
        with self.scope(), batch.region() as lines:
            if self._block and not batch.axes:
                if shared and not is_outermost:
                    raise UnbatchableError("its batches may take too much memory")
                first, stop, header = self._in_blocks(level)
            has_pass = header or batch.proves(level.spare, always=True)
            is_unit = level.step.constant == level.sign
            length = (
                (stop - first) * level.sign
                if is_unit
                else Polynomial.of(f"len({written_range(first, stop, level.step)})")
            )
            batch.facts += [] if is_unit else [length]
            axis = Axis(length, (level,), first, stop)
            batch.outermost |= set() if batch.axes else {level}
            batch.axes += (axis,)
            batch.levels.append(level)
            batch.pass_facts += (*level.facts, *loop.facts)
            batch.emit(f"{loop.variable} = np.a{written_range(first, stop, level.step)}")
            batch.unnamed.add(loop.variable)
            is_ramp = first.constant == 0 and level.step.constant == 1
            for variable in self.rebound_in(loop.body):
                if variable not in self.shared:
                    self.variables.pop(variable, None)
                    self.cells.pop(variable, None)
            self.shared |= shared
            self.variables |= {key: each.cell.value for key, each in shared.items()}
            self.variables[loop.variable] = replace(
                counter, axes=(axis,), is_shared=True, ramp=axis if is_ramp else None
            )
            inner = [each for each in walk(loop.body) if isinstance(each, Loop)]
            is_last = not any(each in self._batched for each in inner)
            if batch.axes[1:] and is_last and any(each.running for each in inner):
                # Passes drop out of such a loop, and those left are found faster along one axis.
                shape = ", ".join(map(batch.length, batch.axes))
                self.select(Value(f"np.ones(({shape}), bool)", BOOL, axes=batch.axes), body)
            else:
                body(axis)
        for variable in shared.keys() & self.lists.keys():
            self.variables[variable], has_pass = self.lists.pop(variable), True
        guard = "" if has_pass or axis not in batch.needs_passes else level.spare.as_condition()
        batch.emit_block(header or (guard and f"if {guard}:"), lines)

    def _in_blocks(self, level: Level) -> tuple[Polynomial, Polynomial, str]:
        batch = self.batch
        size = Polynomial.of(
            int(self._block) if self._block.isdigit() else batch.nest.fresh("block")
        )
        first, stop = (Polynomial.of(batch.nest.fresh(f"block_{e}")) for e in ("start", "stop"))
        nearer = "min" if level.sign > 0 else "max"
        batch.emit(f"{stop} = {nearer}({first + size * level.step}, {level.stop})")
        spans = first - level.start, stop - first - level.sign, level.stop - stop
        batch.facts += (span * level.sign for span in spans)
        header = f"for {first} in {written_range(level.start, level.stop, size * level.step)}:"
        return first, stop, header if size.constant else f"{size} = {self._block}\n{header}"

    def _share(self, loop: Loop, is_outermost: bool) -> dict[str, Shared]:
        """Return how the passes use each variable that does not belong to one pass alone."""
        batch, found = self.batch, {}
        live = self._live[loop] | live_before(loop.body, set())
        for variable in self.rebound_in(loop.body):
            if variable not in live or variable in self.shared:
                continue
            way, site = sharing.way_of(variable, loop)
            start = self.variables.get(variable)
            if is_outermost:
                value = replace(outside.initial(batch, variable), is_volatile=True, is_shared=True)
                cell = Cell(batch, None, value, (), (), is_outside=True)
                is_read = way not in (Way.LAST, Way.LIST)
                if is_read:
                    self._require_start(variable, way)
                if is_read and value.guesses and not batch.surroundings.ran(variable):
                    batch.demand(f"np.isscalar({variable})")
            elif way is not Way.LIST:
                cell = self.open_cell(variable, loop)
            elif isinstance(start, Value) and start.is_list and start.items == ():
                cell = Cell(batch, None, start, batch.axes, tuple(batch.levels))
            else:
                raise UnbatchableError(f"it builds the list `{plain(variable)}` in several steps")
            found[variable] = Shared(way, site, cell)
        return found

    def _require_start(self, variable: str, way: Way) -> None:
        """The batch reads a variable's first value, even if the loop's first pass assigns one."""
        known = self.batch.surroundings
        holder, _, attribute = variable.rpartition(".")
        if not (holder or known.has_start(variable)):
            raise UnbatchableError(f"`{plain(variable)}` is not assigned in every pass")
        if holder and way is not Way.TOTAL and known.may_be_unset(variable):
            self.batch.demand(f"hasattr({holder}, '{attribute}')", is_first=True)

    def _check(self, check: Check) -> None:
        batch = self.batch
        test = truth(batch, self.value(check.test))
        batch.needs_passes.update(set(batch.axes) - set(test.axes))
        if isinstance(check.error, ast.Call):
            arguments = ", ".join(map(ast.unparse, check.error.args))
            batch.emit(f"raise {self.value(check.error.func).code}({arguments})")
        else:
            message = f", {ast.unparse(check.error)}" if check.error else ""
            batch.emit(f"assert ({test.code}){'.all()' if test.axes else ''}{message}")

    def _open_cells(self, at: Statement, block: Sequence[Statement], live: set[str]) -> None:
        for variable in self.rebound_in(block):
            if variable in live and variable not in self.shared:
                self.open_cell(variable, at)

    def _branch(self, branch: If) -> None:
        batch = self.batch
        for variable, shared in self.shared.items():
            if shared.site is branch and (found := sharing.contest(branch, variable)):
                symbol, candidate = found
                mask = sharing.winners(batch, shared.cell, symbol, self.value(candidate))
                targets = (self.shared.get(bound_by(each) or "") for each in branch.body)
                ways = {each and each.way for each in targets}
                if not ways <= {Way.RECORD, Way.LAST}:
                    raise UnbatchableError("each pass reads the best so far")
                # The last pass that is selected wins, and of a tie it must be the first.
                self.select(mask, lambda _: self.block(branch.body), "" if symbol[1:] else "[::-1]")
                return
        if choice := self._as_choice(branch) or self._as_operator(branch):
            self.assign(choice)
            return
        test = truth(batch, self.value(branch.test))
        for facts, taken in (test.if_true, branch.orelse), (test.if_false, branch.body):
            if batch.rules_out(facts):
                self.block(taken)  # the loops' bounds decide the test
                return
        self._open_cells(branch, branch.body + branch.orelse, self._live[branch])
        if test.axes:
            test = batch.keep(test, "mask") if branch.orelse else test
            if branch.body:
                self.select(test, lambda _: self._side(branch, branch.body))
            if branch.orelse:
                self.select(unary(batch, "not", test), lambda _: self._side(branch, branch.orelse))
            return
        for header, block, facts in (
            (f"if {test.code}:", branch.body, test.if_true),
            ("else:", branch.orelse, test.if_false),
        ):
            with self.scope(), batch.region() as lines:
                batch.pass_facts += facts
                batch.branches += 1
                self._side(branch, block)
                batch.branches -= 1
            if lines or header != "else:":
                batch.emit_block(header, lines)

    def _side(self, branch: If, block: Sequence[Statement]) -> None:
        outer = self.nonzero
        tested = nonzero_where(branch.test, holds=block is branch.body)
        self.nonzero = outer | tested.difference(bound_in(block))
        self.block(block)
        self.nonzero = outer

    def _as_operator(self, branch: If) -> Assign | None:
        """Return an `and` or an `or` as one assignment, if all passes can read its operand."""
        match branch.body + branch.orelse:
            case [Assign(target, value)] if branch.only_reads and self.value(branch.test).axes:
                reads = (each for each in ast.walk(value) if isinstance(each, ast.Subscript))
                if all(map(self.is_in_range, reads)):
                    word = ast.And() if branch.body else ast.Or()
                    return Assign(target, ast.BoolOp(word, [branch.test, value]))
        return None

    def _as_choice(self, branch: If) -> Assign | None:
        """Return branches that each assign one target something harmless as one assignment."""
        sides = [
            self._as_choice(block[0]) if isinstance(block[0], If) else block[0]
            for block in (branch.body, branch.orelse)
            if len(block) == 1
        ]
        match sides:
            case [Assign(target, first), Assign(other, second)] if is_same(target, other):
                pass
            case [Assign(ast.Name() as target, first)] if (
                not branch.orelse and target.id in self.variables
            ):
                second = target
            case _:
                return None
        value = ast.IfExp(branch.test, first, second)
        is_shared = isinstance(target, ast.Name) and target.id in self.shared
        return Assign(target, value) if is_harmless(value) and not is_shared else None

    def select(self, mask: Value, body: Callable[[Axis], None], order: str = "") -> None:
        """Run a body on the passes where a mask is true, and evaluate nothing for the others."""
        batch = self.batch
        positions = [n for n, axis in enumerate(batch.axes) if axis in mask.axes]
        low, high = positions[0], positions[-1] + 1
        span = batch.axes[low:high]
        parents = {axis: batch.nest.fresh(self._wish(axis, len(span) > 1)) for axis in span}
        names, code = list(parents.values()), batch.spread(mask, span).code
        found = f"np.nonzero({code})" if names[1:] else f"np.flatnonzero({code}){order}"
        found = f"np.argwhere({code}){order}.T" if names[1:] and order else found
        batch.emit(f"{', '.join(names)} = {found}")
        batch.spend(found, span, (), 3, allocates=True)
        levels = tuple(level for axis in span for level in axis.levels)
        axis = Axis(Polynomial.of(f"len({names[0]})"), levels, parents=parents)
        with self.scope(), batch.region() as lines:
            batch.axes = (*batch.axes[:low], axis, *batch.axes[high:])
            batch.selections.append(axis)
            batch.pass_facts += mask.if_true
            for variable, value in self.variables.items():
                if (
                    isinstance(value, Value)
                    and not value.is_volatile
                    and set(value.axes) & set(span)
                ):
                    self.variables[variable] = batch.keep(batch.current(value), variable)
            body(axis)
        if lines:
            batch.emit_block(f"if len({names[0]}):" if axis in batch.needs_passes else "", lines)

    def _wish(self, axis: Axis, is_one_of_several: bool) -> str:
        """The positions along a loop that counts from 0 are the values of its variable."""
        level = axis.levels[0]
        is_ramp = not axis.parents and axis.first.constant == 0 and level.step.constant == 1
        if is_ramp or not is_one_of_several:
            return level.variable if is_ramp else "selected"
        return f"{plain(level.variable)}_at"


def written_range(start: Polynomial, stop: Polynomial, step: Polynomial) -> str:
    parts = [start, stop, step][: 2 if step.constant == 1 else 3]
    return f"range({', '.join(map(str, parts[parts[2:] == [] and start.constant == 0 :]))})"
