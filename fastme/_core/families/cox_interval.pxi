# A Cox model's event that is known only to lie in an interval: the chance of surviving to its
# start, less that of surviving to its end. Columns: the end; the start; the entry time.

cdef void cox_interval(Block* b) noexcept nogil:
    cdef Logs early
    cdef vec[BLOCK] g1, g2, cumulant
    cdef vec later, share, entry
    cdef Py_ssize_t i, j
    survive_to(b, 1)
    for i in range(b.size):
        early.part[i], early.factor[i] = b.out.part[i], b.out.factor[i]
        g1[i], g2[i], cumulant[i] = b.g1[i], b.g2[i], b.integrand.cumulant[i]
    b.fresh = False
    survive_to(b, 0)
    for i in range(b.size):
        later = vexp(b.out.part[i] - early.part[i]) * b.out.factor[i] / early.factor[i]
        share = at_least(1.0 - later, 1e-13)
        b.out.part[i], b.out.factor[i] = early.part[i], early.factor[i] * share
        if not b.differentiate:
            continue
        share, entry = inverse(share), cell(b.y, 2, i)
        b.g2[i] = share * (g2[i] + g1[i] * g1[i] - later * (b.g2[i] + b.g1[i] * b.g1[i]))
        b.g1[i] = share * (g1[i] - later * b.g1[i])
        b.g2[i] -= b.g1[i] * b.g1[i]
        later *= b.integrand.cumulant[i]
        for j in range(b.own_count):
            b.own_slopes[j * BLOCK + i] = share * (
                later * time_at_risk(b.constants + j, entry, cell(b.y, 0, i))
                - cumulant[i] * time_at_risk(b.constants + j, entry, cell(b.y, 1, i))
            )


cdef void survive_to(Block* b, Py_ssize_t column) noexcept nogil:
    cdef Integrand* f = &b.integrand
    cdef Py_ssize_t i, j
    for i in range(b.size):
        f.k[i] = f.n[i] = splat(0.0)
        for j in range(b.own_count):
            f.n[i] += b.own[j] * time_at_risk(
                b.constants + j, cell(b.y, 2, i), cell(b.y, column, i)
            )
    integrate_rates(b)


register("cox_interval", cox_interval)
