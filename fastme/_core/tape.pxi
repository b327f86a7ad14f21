# Runs the parameter table. model/ writes transforms, priors and the map back to the data's units
# as one list of scalar instructions; this file evaluates it, and differentiates it in reverse.

cdef enum Operation:  # in the order of parameters.tape.Operation
    MULTIPLY_ADD
    DIVIDE
    EXP
    LOG
    SQRT
    SOFTPLUS
    MAXIMUM


cdef struct Instruction:  # slots[out] = operation(slots[a], slots[b], slots[c])
    int operation
    int out
    int a
    int b
    int c


cdef class Tape:
    """A `parameters.tape.Program`, with a vector for each slot. The parameters come first."""

    cdef const int[:, ::1] table
    cdef const Instruction* code
    cdef Py_ssize_t length, size, dimension
    cdef Arena arena
    cdef vec* slots
    cdef vec* adjoints

    def __init__(self, program):
        cdef const double[::1] constants = program.constants
        cdef Py_ssize_t i
        self.table = program.code
        self.length, self.size = self.table.shape[0], constants.shape[0]
        self.code = <const Instruction*> &self.table[0, 0] if self.length else NULL
        self.dimension = program.dimension
        self.arena = Arena()
        self.slots = self.arena.vectors(self.size)
        self.adjoints = self.arena.vectors(self.size)
        for i in range(self.size):
            self.slots[i] = splat(constants[i])

    cdef void run(self, const double* points, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """Evaluate at the first points of a batch, one to a lane."""
        cdef vec* v = self.slots
        cdef const Instruction* step
        cdef Py_ssize_t i
        for i in range(self.dimension):
            if count == 1:
                v[i] = splat(points[i * stride])
            else:
                v[i] = load_first(points + i * stride, count)
        for i in range(self.length):
            step = self.code + i
            if step.operation == MULTIPLY_ADD:
                v[step.out] = v[step.a] * v[step.b] + v[step.c]
            elif step.operation == DIVIDE:
                v[step.out] = v[step.a] / v[step.b]
            elif step.operation == EXP:
                v[step.out] = vexp(v[step.a])
            elif step.operation == LOG:
                v[step.out] = vlog(v[step.a])
            elif step.operation == SQRT:
                v[step.out] = root(v[step.a])
            elif step.operation == SOFTPLUS:
                v[step.out] = softplus(v[step.a])
            else:
                v[step.out] = larger(v[step.a], v[step.b])

    cdef void reverse(self) noexcept nogil:
        """Carry the adjoints back to the parameters."""
        cdef const vec* v = self.slots
        cdef vec* bar = self.adjoints
        cdef const Instruction* step
        cdef vec seed, p, q
        cdef Py_ssize_t i
        for i in range(self.length - 1, -1, -1):
            step = self.code + i
            seed = bar[step.out]
            if step.operation == MULTIPLY_ADD:
                bar[step.a] += seed * v[step.b]
                bar[step.b] += seed * v[step.a]
                bar[step.c] += seed
            elif step.operation == DIVIDE:
                seed = seed / v[step.b]
                bar[step.a] += seed
                bar[step.b] -= seed * v[step.out]
            elif step.operation == EXP:
                bar[step.a] += seed * v[step.out]
            elif step.operation == LOG:
                bar[step.a] += seed / v[step.a]
            elif step.operation == SQRT:
                bar[step.a] += 0.5 * seed / v[step.out]
            elif step.operation == SOFTPLUS:
                expit_pair(v[step.a], &p, &q)
                bar[step.a] += seed * p
            else:
                p = choose(below(v[step.b], v[step.a]), seed, splat(0.0))
                bar[step.a] += p
                bar[step.b] += seed - p

    def apply(self, double[:, :] points, const int[::1] outputs):
        """Overwrite each column of `points` with the slots `outputs` at that point."""
        cdef Py_ssize_t stride = points.strides[0] // 8, count = points.shape[1], start = 0, i
        with nogil:
            while start < count:
                self.run(&points[0, start], stride, count - start)
                for i in range(outputs.shape[0]):
                    store_first(&points[i, start], self.slots[outputs[i]], count - start)
                start += LANES
