# y is Poisson with mean exp(eta). Columns: y times the row's weight; that weight.

cdef void poisson(Block* b) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(b.size):
        b.integrand.k[i], b.integrand.n[i] = cell(b.y, 0, i), cell(b.y, 1, i)
    integrate_rates(b)


register("poisson", poisson)
