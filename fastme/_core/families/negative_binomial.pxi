# y has mean m = exp(eta) and variance m + m^2 / size. Column: y. Own parameter: the size.
# In eta - log(size), the likelihood is a binomial one with y + size trials.

cdef void negative_binomial(Block* b) noexcept nogil:
    cdef Integrand* f = &b.integrand
    cdef const Block* rows = b.like if b.like else b
    # Past a size of 1e9, which is Poisson for any purpose, the log gammas would cancel to noise.
    cdef vec size = choose(below(b.own[0], splat(1e9)), b.own[0], splat(NAN))
    cdef vec log_size = vlog(size), gamma_size, digamma_size, gamma, digamma
    cdef Py_ssize_t i
    if b.exact and b.summed and not b.y.rows_in_lanes:
        sum_runs(b, size, log_size)
        return
    for i in range(b.size):
        f.k[i] = cell(b.y, 0, i)
        f.n[i] = f.k[i] + size
        b.mu[i] -= log_size
    integrate_odds(b)
    log_gamma(size, &gamma_size, &digamma_size)
    for i in range(0 if b.like else b.size):
        log_gamma(f.n[i], &gamma, &digamma)
        b.kept[0][i], b.kept[1][i] = gamma - gamma_size, digamma - digamma_size
    for i in range(b.size):
        b.mu[i] += log_size
        b.out.part[i] += rows.kept[0][i]
        if b.differentiate:
            b.own_slopes[i] = rows.kept[1][i] - f.cumulant[i] - b.g1[i] / size


cdef void sum_runs(Block* b, vec size, vec log_size) noexcept nogil:
    """Adjacent rows with one count share their log and their log gamma."""
    cdef const double* y = b.y.data
    cdef vec* terms = b.integrand.n
    cdef vec total = splat(0.0), product, odds, gamma, unused
    cdef Py_ssize_t i, start = 0, end
    for i in range(b.size):
        terms[i] = 1.0 + vexp(b.mu[i] - log_size)
    if b.fresh:
        log_gamma(size, &b.cache[0], &unused)
        b.cached = -1
    while start < b.size:
        end, product, odds = start, splat(1.0), splat(0.0)
        while end < b.size and y[end] == y[start]:
            product *= terms[end]
            odds += b.mu[end]
            end += 1
        if b.cached != y[start]:
            log_gamma(size + y[start], &gamma, &unused)
            b.cached, b.cache[1] = <Py_ssize_t> y[start], gamma - b.cache[0] - y[start] * log_size
        total += y[start] * odds + <double> (end - start) * b.cache[1]
        total -= (size + y[start]) * log_product(product, terms + start, end - start)
        start = end
    fill(b.out.part, b.size, splat(0.0))
    fill(b.out.factor, b.size, splat(1.0))
    b.out.part[0], b.out.power = total, 1


register("negative_binomial", negative_binomial)
