# The cumulative hazard is t^shape exp(eta). Own parameter: the shape.
# Columns: log t; 1 for an event or 0; log of the entry time, hugely negative for entry at 0.

cdef enum:
    HIGHEST_POWER = 200


cdef inline vec log_power(vec shape, vec log_time, double margin) noexcept nogil:
    """Held in range. Were entry and exit to saturate alike, an event would cost no hazard."""
    return at_most(at_least(shape * log_time, -500.0), HIGHEST_POWER - margin)


cdef void weibull(Block* b) noexcept nogil:
    cdef Integrand* f = &b.integrand
    cdef vec shape = b.own[0], log_shape = vlog(shape), log_time, log_entry, at_exit, at_entry
    cdef const vec* by_shape = (b.like if b.like else b).kept[0]  # the derivative of n
    cdef Py_ssize_t i
    for i in range(0 if copy_integrand(b) else b.size):
        log_time, log_entry = cell(b.y, 0, i), cell(b.y, 2, i)
        at_exit = vexp(log_power(shape, log_time, 0.0))
        at_entry = vexp(log_power(shape, log_entry, 1.0))
        f.k[i], f.n[i] = cell(b.y, 1, i), at_exit - at_entry
        b.kept[0][i] = log_time * at_exit - log_entry * at_entry
    integrate_rates(b)
    for i in range(b.size):
        log_time = cell(b.y, 0, i)
        b.out.part[i] += f.k[i] * (log_shape + at_most(shape * log_time, HIGHEST_POWER))
        if b.differentiate:
            b.own_slopes[i] = f.k[i] * (inverse(shape) + log_time) - f.cumulant[i] * by_shape[i]


register("weibull", weibull)
