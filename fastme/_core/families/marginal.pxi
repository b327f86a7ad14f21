# Links, for a likelihood that knows only the outcome's mean given the measurements. That mean is
# inverse(nu), and the family is called at nu as if it were exact.

cdef struct Marginal:  # what a link leaves for the chain rule
    vec[BLOCK] mu  # as it was
    vec[BLOCK] by_mu  # the derivatives of nu
    vec[BLOCK] by_s2
    vec[BLOCK] bend  # the family's second derivative in nu


cdef struct Link:
    void (*average)(Block*, Rows, Marginal*) noexcept nogil  # mu becomes nu; NULL if it is already
    vec (*inverse)(vec nu, vec* slope) noexcept nogil
    vec (*forward)(const vec* mean) noexcept nogil
    bint with_spread  # the variance between the terms is added to that within them


cdef dict LINKS = {}


cdef register_link(str name, Link link):
    LINKS[name] = (<char*> &link)[:sizeof(Link)]


cdef inline vec same_mean(vec nu, vec* slope) noexcept nogil:
    slope[0] = splat(1.0)
    return nu


cdef vec same(const vec* mean) noexcept nogil:
    return mean[0]


cdef void average_rate(Block* b, Rows ones, Marginal* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(b.size):
        b.mu[i] += 0.5 * b.s2[i]
    if b.differentiate:
        fill(out.by_mu, b.size, splat(1.0))
        fill(out.by_s2, b.size, splat(0.5))


cdef vec rate(vec nu, vec* slope) noexcept nogil:
    slope[0] = vexp(nu)
    return slope[0]


cdef vec log_rate(const vec* mean) noexcept nogil:
    return vlog(mean[0])


cdef void average_chance(Block* b, Rows ones, Marginal* out) noexcept nogil:
    """From the chance of the rarer answer, which keeps its digits."""
    cdef vec[BLOCK] sign
    cdef vec rest
    cdef Py_ssize_t i
    for i in range(b.size):
        sign[i] = choose(negative(b.mu[i]), splat(1.0), splat(-1.0))
        b.mu[i] *= sign[i]
    b.y, b.exact = ones, False
    bernoulli(b)
    for i in range(b.size):
        rest = inverse(1.0 - vexp(b.out.part[i]) * b.out.factor[i])
        b.mu[i] = sign[i] * (b.out.part[i] + vlog(b.out.factor[i] * rest))
        if b.differentiate:
            out.by_mu[i] = b.g1[i] * rest
            out.by_s2[i] = 0.5 * sign[i] * (b.g2[i] + b.g1[i] * b.g1[i]) * rest


cdef vec chance(vec nu, vec* slope) noexcept nogil:
    cdef vec p, q
    expit_pair(nu, &p, &q)
    slope[0] = p * q
    return p


cdef vec log_odds(const vec* mean) noexcept nogil:
    return vlog(mean[0] / at_least(1.0 - mean[0], 1e-16))


register_link("identity", Link(NULL, same_mean, same, False))
register_link("moments", Link(NULL, same_mean, same, True))
register_link("log", Link(average_rate, rate, log_rate, False))
register_link("logit", Link(average_chance, chance, log_odds, False))
