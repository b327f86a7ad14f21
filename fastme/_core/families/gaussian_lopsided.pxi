# The true outcome is normal around eta, and its error bar is a split normal around the reading y.
# Columns: y; unused; the bar's variances below and above y; what the bar adds to s2, which is taken
# off again here. Own parameter: the residual variance.
#
# Each side, of sd a and with v the variance of eta, gives a N(y; mu, v + a^2) Phi(+-z), where
# z = (mu - y) a / sqrt(v (v + a^2)). The Python class divides by the mean of the two sds.

cdef struct Side:  # exp(part) * factor, and its first two derivatives in mu over itself
    vec part
    vec factor
    vec slope
    vec bend


cdef inline Side one_side(vec gap, vec variance, vec bar, vec per_sd) noexcept nogil:
    """`gap` is from the reading to mu, towards this side. `per_sd` is 1 / sqrt(variance)."""
    cdef vec precision = inverse(variance + bar), share = root(bar * precision), hazard
    cdef vec rate = share * per_sd, z = gap * rate
    cdef Side side
    normal_cdf(z, &side.part, &side.factor, &hazard)
    side.part -= 0.5 * gap * gap * precision
    side.factor *= share
    side.slope = hazard * rate - gap * precision
    side.bend = side.slope * side.slope - precision - hazard * (z + hazard) * rate * rate
    return side


cdef inline void both_sides(Block* b, bint differentiate) noexcept nogil:
    cdef vec variance, per_sd, gap, lesser, under_share, over_share
    cdef Side under, over
    cdef bits is_over
    cdef Py_ssize_t i
    for i in range(b.size):
        variance = b.own[0] + at_least(b.s2[i] - cell(b.y, 4, i), 1e-14)
        per_sd, gap = inverse(root(variance)), b.mu[i] - cell(b.y, 0, i)
        under = one_side(-gap, variance, cell(b.y, 2, i), per_sd)
        over = one_side(gap, variance, cell(b.y, 3, i), per_sd)
        is_over, lesser = below(under.part, over.part), quick_exp(-magnitude(over.part - under.part))
        under_share = under.factor * choose(is_over, lesser, splat(1.0))
        over_share = over.factor * choose(is_over, splat(1.0), lesser)
        b.out.part[i], b.out.factor[i] = larger(under.part, over.part), under_share + over_share
        if differentiate:
            lesser = inverse(b.out.factor[i])
            b.g1[i] = (over_share * over.slope - under_share * under.slope) * lesser
            b.own_slopes[i] = 0.5 * (over_share * over.bend + under_share * under.bend) * lesser
            b.g2[i] = 2.0 * b.own_slopes[i] - b.g1[i] * b.g1[i]


cdef void gaussian_lopsided(Block* b) noexcept nogil:
    b.out.power = 1
    if b.differentiate:
        both_sides(b, True)
    else:
        both_sides(b, False)


register("gaussian_lopsided", gaussian_lopsided)
