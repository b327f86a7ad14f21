"""Scalar expressions of the parameters, recorded as a program that the compiled core runs.

Transforms, priors and the map back to the data's units are written once, as arithmetic on `Expr`.
The core evaluates the recording for many draws at once, and differentiates it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from operator import add

import numpy as np

type Value = Expr | float


class Operation(IntEnum):
    """In the order of `_core/tape.pxi`."""

    MULTIPLY_ADD = 0
    DIVIDE = 1
    EXP = 2
    LOG = 3
    SQRT = 4
    SOFTPLUS = 5
    MAXIMUM = 6


@dataclass(frozen=True)
class Program:
    """Slots start at `constants`, with a point in the first `dimension` of them.

    A row of `code` is (operation, out, a, b, c).
    """

    dimension: int
    constants: np.ndarray
    code: np.ndarray


class Expr:
    """scale * node + shift. Plain numbers fold into the two, and cost no instruction."""

    __slots__ = ("node", "scale", "shift", "tape")
    __array_ufunc__ = None  # so that NumPy scalars defer to the methods below

    def __init__(self, tape: Tape, node: int, scale: float = 1.0, shift: float = 0.0) -> None:
        self.tape, self.node, self.scale, self.shift = tape, node, scale, shift

    def __add__(self, other: Value) -> Expr:
        if not isinstance(other, Expr):
            return Expr(self.tape, self.node, self.scale, self.shift + other)
        ratio = self.tape.constant(other.scale / self.scale)
        node = self.tape.record(Operation.MULTIPLY_ADD, other.node, ratio, self.node)
        return Expr(self.tape, node, self.scale, self.shift + other.shift)

    def __mul__(self, other: Value) -> Value:
        if not isinstance(other, Expr):
            scale = self.scale * other
            return Expr(self.tape, self.node, scale, self.shift * other) if scale else 0.0
        a, b = self._unshifted(), other._unshifted()
        node = self.tape.record(Operation.MULTIPLY_ADD, a.node, b.node)
        return Expr(self.tape, node, a.scale * b.scale)

    def __truediv__(self, other: Value) -> Value:
        return _divide(self, other) if isinstance(other, Expr) else self * (1 / other)

    def __rtruediv__(self, other: float) -> Value:
        return _divide(other, self) if other else 0.0

    def __neg__(self) -> Expr:
        return Expr(self.tape, self.node, -self.scale, -self.shift)

    def __sub__(self, other: Value) -> Expr:
        return self + -other

    def __rsub__(self, other: float) -> Expr:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def _unshifted(self) -> Expr:
        return Expr(self.tape, self.tape.node(self)) if self.shift else self


class Tape:
    """The recording. An instruction that is asked for twice is recorded once."""

    def __init__(self) -> None:
        self._size = 1
        self._inputs: list[int] = []
        self._constants: dict[float, int] = {0.0: 0}
        self._code: dict[tuple[int, ...], int] = {}
        self.exponents: dict[int, Expr] = {}  # lets log(exp(x)) be x

    def coordinate(self) -> Expr:
        """The next coordinate of the point that the sampler moves."""
        self._inputs.append(self._new_node())
        return Expr(self, self._inputs[-1])

    def constant(self, value: float) -> int:
        if value not in self._constants:
            self._constants[value] = self._new_node()
        return self._constants[value]

    def record(self, operation: Operation, a: int, b: int = 0, c: int = 0) -> int:
        key = (operation, a, b, c)
        if key not in self._code:
            self._code[key] = self._new_node()
        return self._code[key]

    def node(self, value: Value) -> int:
        """A node that holds exactly `value`."""
        if not isinstance(value, Expr):
            return self.constant(value)
        if value.scale == 1 and value.shift == 0:
            return value.node
        return self.record(Operation.MULTIPLY_ADD, *self._operands(value))

    def compile(self, outputs: Sequence[Value]) -> Program:
        """A program that leaves `outputs` in adjacent slots, right after the point."""
        first = len(self._inputs)
        results = {
            out: self._operands(value)
            for out, value in enumerate(outputs, first)
            if isinstance(value, Expr)
        }
        needed, live = self._needed_for({node for nodes in results.values() for node in nodes})
        slot = {node: i for i, node in enumerate(self._inputs)}
        others = sorted(live.difference(slot))
        slot |= {node: i for i, node in enumerate(others, first + len(outputs))}

        constants = np.zeros(first + len(outputs) + len(others))
        for number, node in self._constants.items():
            if node in slot:
                constants[slot[node]] = number
        for out, value in enumerate(outputs, first):
            if not isinstance(value, Expr):
                constants[out] = value
        code = [(op, slot[out], slot[a], slot[b], slot[c]) for op, out, a, b, c in needed]
        code += [
            (Operation.MULTIPLY_ADD, out, slot[a], slot[b], slot[c])
            for out, (a, b, c) in results.items()
        ]
        return Program(first, constants, np.array(code, dtype=np.intc).reshape(-1, 5))

    def _needed_for(self, wanted: set[int]) -> tuple[list[tuple[int, ...]], set[int]]:
        """The instructions that lead to the wanted nodes, in order, and every node they touch."""
        needed: list[tuple[int, ...]] = []
        live = set(wanted)
        for (operation, *nodes), out in reversed(self._code.items()):
            if out in live:
                live.update(nodes)
                needed.append((operation, out, *nodes))
        return needed[::-1], live

    def _operands(self, value: Expr) -> tuple[int, int, int]:
        return value.node, self.constant(value.scale), self.constant(value.shift)

    def _new_node(self) -> int:
        self._size += 1
        return self._size - 1


def _apply(operation: Operation, x: Expr, other: Value = 0.0) -> Expr:
    return Expr(x.tape, x.tape.record(operation, x.tape.node(x), x.tape.node(other)))


def _divide(top: Value, bottom: Expr) -> Expr:
    tape = bottom.tape
    return Expr(tape, tape.record(Operation.DIVIDE, tape.node(top), tape.node(bottom)))


def exp(x: Value) -> Value:
    if not isinstance(x, Expr):
        return math.exp(x)
    result = _apply(Operation.EXP, x)
    x.tape.exponents[result.node] = x
    return result


def log(x: Value) -> Value:
    if not isinstance(x, Expr):
        return math.log(x)
    if x.node in x.tape.exponents and x.scale > 0 and x.shift == 0:
        return x.tape.exponents[x.node] + math.log(x.scale)
    return _apply(Operation.LOG, x)


def sqrt(x: Value) -> Value:
    return _apply(Operation.SQRT, x) if isinstance(x, Expr) else math.sqrt(x)


def softplus(x: Expr) -> Expr:
    return _apply(Operation.SOFTPLUS, x)


def maximum(a: Value, b: Value) -> Value:
    if isinstance(a, Expr):
        return _apply(Operation.MAXIMUM, a, b)
    return maximum(b, a) if isinstance(b, Expr) else max(a, b)


def total(values: Iterable[Value]) -> Value:
    return reduce(add, values, 0.0)


def dot(a: Iterable[Value], b: Iterable[Value]) -> Value:
    return total(x * y for x, y in zip(a, b, strict=True))


def eliminate(matrix: Sequence[Sequence[Value]]) -> tuple[list[list[Value]], list[Value]]:
    """Invert a positive definite matrix. Its determinant is the product of the pivots."""
    rows, pivots = [list(row) for row in matrix], []
    for n, row in enumerate(rows):
        pivots.append(row[n])
        row[n] = 1.0
        row[:] = [entry / pivots[n] for entry in row]
        for other in rows:
            if other is not row:
                factor, other[n] = other[n], 0.0
                other[:] = [mine - factor * its for mine, its in zip(other, row, strict=True)]
    return rows, pivots


def take_out(matrix: Sequence[Sequence[Value]], k: int) -> tuple[list[Value], list[list[Value]]]:
    """One step of Cholesky's: each variable's loading on the kth, and the covariance given that."""
    sd = sqrt(matrix[k][k])
    loadings = [sd if j == k else row[k] / sd for j, row in enumerate(matrix)]
    return loadings, [
        [0.0 if k in (i, j) else entry - loadings[i] * loadings[j] for j, entry in enumerate(row)]
        for i, row in enumerate(matrix)
    ]
