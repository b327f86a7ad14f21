"""The process T(v) of Delgado and Gonzalez Manteiga (2001), and its wild bootstrap.

With rows sorted by x, the kernel sums come from a sliding window and the sums over
{x_i <= x, z_i <= z} from a Fenwick tree on z's ranks, so that one pass is O(n log n).
A pass carries LANES outcomes side by side: they share every branch and cache line.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from fastme._core.random cimport bit_generator, bitgen_t, random_standard_uniform

cdef enum:
    LANES = 8
    AHEAD = 64
    CACHED_NODES = 16384  # a tree of 1 MB


cdef class MarkedProcess:
    """`x` is sorted and in bandwidths, and `rank` is z's dense rank, from 1.

    Sums are of the bare kernel 1 - u^2: the caller supplies the constants.
    """

    cdef const double[::1] x
    cdef const Py_ssize_t[::1] rank
    cdef double[::1] weight, fitted, residual
    cdef double[:, ::1] outcome, mark
    cdef double[::1] tree
    cdef Py_ssize_t nodes
    cdef double fetched

    def __init__(self, const double[::1] x, const Py_ssize_t[::1] rank, y):
        self.x, self.rank = x, rank
        self.outcome, self.mark = np.ones((2, len(x), LANES))
        self.nodes = np.max(rank) + 1
        tree = np.empty(place(self.nodes) + LANES)
        self.tree = tree[-tree.ctypes.data % 64 // 8:]  # a node to a cache line
        self.weight = np.zeros(len(x))
        np.asarray(self.outcome)[:, 0] = y
        self.set_marks()  # with no weight yet, minus the kernel sums of y and of 1
        sums = -np.asarray(self.mark)[:, :2]
        self.weight = sums[:, 1].copy()
        fitted = sums[:, 0] / sums[:, 1]  # Nadaraya-Watson
        self.fitted, self.residual = fitted, y - fitted

    def observed(self):
        """The root sum of squares and the largest size of T, over the rows."""
        cdef double[:, ::1] norms = np.empty((LANES, 2))
        np.asarray(self.outcome)[:, 0] = np.add(self.fitted, self.residual)
        with nogil:
            self.set_marks()
            self.measure(&norms[0, 0])
        return np.asarray(norms[0])

    def bootstrap(self, Py_ssize_t count, generator):
        """The same two norms for each of `count` outcomes drawn under the null."""
        cdef bitgen_t* rng = bit_generator(generator)
        cdef double[:, ::1] norms = np.empty((count + LANES, 2))
        cdef Py_ssize_t first
        for first in range(0, count, LANES):
            with nogil:
                self.resample(rng)
                self.set_marks()
                self.measure(&norms[first, 0])
            PyErr_CheckSignals()
        return np.asarray(norms[:count])

    cdef void resample(self, bitgen_t* rng) noexcept nogil:
        """Multiply each residual by a draw of Mammen's two-point distribution."""
        cdef double root = sqrt(5), low = (1 - root) / 2, chance = (1 + root) / (2 * root)
        cdef Py_ssize_t i, k
        for i in range(self.x.shape[0]):
            for k in range(LANES):
                self.outcome[i, k] = self.fitted[i] + self.residual[i] * (
                    low + root * (random_standard_uniform(rng) >= chance)
                )

    cdef void set_marks(self) noexcept nogil:
        """mark_i = sum_j (1 - (x_i - x_j)^2) (y_i - y_j), over the j within 1 of x_i."""
        cdef double moments[3][LANES]  # the window's sums of y, x y and x^2 y
        cdef Py_ssize_t n = self.x.shape[0], first = 0, last = 0, i, k
        cdef double x, weight
        memset(moments, 0, sizeof(moments))
        for i in range(n):
            x, weight = self.x[i], self.weight[i]
            while last < n and self.x[last] < x + 1:
                slide(moments, self.x[last], &self.outcome[last, 0], 1)
                last += 1
            while self.x[first] <= x - 1:
                slide(moments, self.x[first], &self.outcome[first, 0], -1)
                first += 1
            for k in range(LANES):
                self.mark[i, k] = weight * self.outcome[i, k] - (
                    (1 - x * x) * moments[0][k] + 2 * x * moments[1][k] - moments[2][k]
                )

    cdef void measure(self, double* norms) noexcept nogil:
        cdef double total[LANES]
        cdef double squares[LANES]
        cdef double largest[LANES]
        cdef double mark[LANES]
        cdef double* tree = &self.tree[0]
        cdef Py_ssize_t n = self.x.shape[0], nodes = self.nodes, added = 0, i, k, node
        memset(tree, 0, place(nodes) * sizeof(double))
        memset(squares, 0, sizeof(squares))
        memset(largest, 0, sizeof(largest))
        for i in range(n):
            if i % AHEAD == 0 and nodes > CACHED_NODES:
                self.fetch(i, min(i + AHEAD, n))
            while added < n and self.x[added] <= self.x[i]:  # ties count
                for k in range(LANES):
                    mark[k] = self.mark[added, k]
                node = self.rank[added]
                while node < nodes:
                    for k in range(LANES):
                        tree[place(node) + k] += mark[k]
                    node += node & -node
                added += 1
            memset(total, 0, sizeof(total))
            node = self.rank[i]
            while node:
                for k in range(LANES):
                    total[k] += tree[place(node) + k]
                node &= node - 1
            for k in range(LANES):
                squares[k] += total[k] * total[k]
                largest[k] = max(largest[k], fabs(total[k]))
        for k in range(LANES):
            norms[2 * k], norms[2 * k + 1] = sqrt(squares[k]), largest[k]

    cdef void fetch(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Read the rarely used nodes that these rows need, so that the cache misses overlap."""
        cdef Py_ssize_t i, _, up, down
        cdef double total = 0
        for i in range(first, last):
            up = down = self.rank[i]
            for _ in range(4):
                total += self.tree[place(up)] + self.tree[place(down)]
                up, down = min(up + (up & -up), self.nodes - 1), down & (down - 1)
        self.fetched = total  # or the compiler would drop the reads


cdef inline Py_ssize_t place(Py_ssize_t node) noexcept nogil:
    """The busiest nodes are multiples of powers of two. Gaps keep them in different cache sets."""
    return (node + (node >> 6) + (node >> 12)) * LANES


cdef inline void slide(
    double[LANES]* moments, double x, const double* y, double sign
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES):
        moments[0][k] += sign * y[k]
        moments[1][k] += sign * x * y[k]
        moments[2][k] += sign * x * x * y[k]
