# The hazard is exp(eta) times a baseline that is constant between knots.
# Columns: t; 1 for an event or 0; the entry time. Own parameters: the baseline on each interval.
# Constants: the knots, one more than the intervals.

cdef void cox(Block* b) noexcept nogil:
    cdef Integrand* f = &b.integrand
    cdef const vec* hazard = (b.like if b.like else b).kept[0]
    cdef vec time, entry, cumulative, current, start, end, ends_here
    cdef Py_ssize_t i, j
    for i in range(0 if copy_integrand(b) else b.size):
        time, entry = cell(b.y, 0, i), cell(b.y, 2, i)
        cumulative, current = splat(0.0), b.own[0]
        for j in range(b.own_count):
            cumulative += b.own[j] * time_at_risk(b.constants + j, entry, time)
            current = choose(below(splat(b.constants[j]), time), b.own[j], current)
        f.k[i], f.n[i], b.kept[0][i] = cell(b.y, 1, i), cumulative, current
    integrate_rates(b)
    for i in range(b.size):
        b.out.factor[i] *= choose(negative(-f.k[i]), hazard[i], splat(1.0))
    for i in range(b.size if b.differentiate else 0):
        time, entry, current = cell(b.y, 0, i), cell(b.y, 2, i), f.k[i] / hazard[i]
        for j in range(b.own_count):
            start, end = splat(b.constants[j]), splat(b.constants[j + 1])
            ends_here = choose(below(start, time) & ~below(end, time), current, splat(0.0))
            b.own_slopes[j * BLOCK + i] = (
                ends_here - f.cumulant[i] * time_at_risk(b.constants + j, entry, time)
            )


cdef inline vec time_at_risk(const double* knots, vec entry, vec time) noexcept nogil:
    return at_least(at_most(time, knots[1]) - at_least(entry, knots[0]), 0.0)


register("cox", cox)
