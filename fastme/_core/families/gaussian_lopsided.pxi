# The true outcome is normal around eta, and its error bar is a split normal around the reading y.
# Columns: y; unused; the bar's variances below and above y; what the bar adds to s2, which is taken
# off again here. Own parameter: the residual variance.
#
# Each side, of sd a and with v the variance of eta, gives a N(y; mu, v + a^2) Phi(+-z), where
# z = (mu - y) a / sqrt(v (v + a^2)). The Python class divides by the mean of the two sds.
# The near side is the one on which mu lies. Both sides' densities at z multiply out to the same
# N(y; mu, v), so one exp serves them.

cdef enum Kept:  # for each side, under and then over
    PRECISION = 0  # 1 / (v + a^2)
    SHARE = 2  # a times its root
    RATE = 4  # of z in mu
    OF_ETA = 6  # 1 / v


cdef void keep_sides(Block* b) noexcept nogil:
    cdef vec variance, per_sd, bar
    cdef Py_ssize_t i, side
    for i in range(b.size):
        variance = b.own[0] + at_least(b.s2[i] - cell(b.y, 4, i), 1e-14)
        b.kept[<int> OF_ETA][i] = inverse(variance)
        per_sd = root(b.kept[<int> OF_ETA][i])
        for side in range(2):
            bar = cell(b.y, 2 + side, i)
            b.kept[<int> PRECISION + side][i] = inverse(variance + bar)
            b.kept[<int> SHARE + side][i] = root(bar * b.kept[<int> PRECISION + side][i])
            b.kept[<int> RATE + side][i] = b.kept[<int> SHARE + side][i] * per_sd


cdef inline void both_sides(Block* b, const Block* rows, bint differentiate) noexcept nogil:
    cdef vec[2] precision, share, rate, z, mass  # near, then far
    cdef vec gap, both, density, edge, slope, bend
    cdef bits is_under
    cdef Py_ssize_t i, side
    for i in range(b.size):
        gap = b.mu[i] - cell(b.y, 0, i)
        is_under, gap = negative(gap), magnitude(gap)
        for side in range(2):
            precision[side] = on_side(rows, <int> PRECISION, i, is_under, side)
            share[side] = on_side(rows, <int> SHARE, i, is_under, side)
            rate[side] = on_side(rows, <int> RATE, i, is_under, side)
            z[side] = gap * rate[side]
        both = inverse((z[0] + 5.0) * (z[1] + 5.0))
        density = 0.3989422804014327 * quick_exp(-0.5 * z[0] * z[0])
        mass[0] = share[0] * (1.0 - density * mills_ratio(z[0], both * (z[1] + 5.0)))
        mass[1] = share[1] * density * mills_ratio(z[1], both * (z[0] + 5.0))
        b.out.part[i], b.out.factor[i] = -0.5 * gap * gap * precision[0], mass[0] + mass[1]
        if differentiate:
            slope = bend = splat(0.0)
            for side in range(2):
                edge = (1.0 - 2 * side) * share[side] * rate[side] * density
                slope += edge - gap * precision[side] * mass[side]
                bend += (gap * gap * precision[side] - 1.0) * precision[side] * mass[side]
                bend -= edge * gap * (precision[side] + rows.kept[<int> OF_ETA][i])
            both = inverse(b.out.factor[i])
            b.g1[i], b.own_slopes[i] = choose(is_under, -slope, slope) * both, 0.5 * bend * both
            b.g2[i] = bend * both - b.g1[i] * b.g1[i]


cdef inline vec on_side(
    const Block* rows, Py_ssize_t entry, Py_ssize_t i, bits is_under, Py_ssize_t is_far
) noexcept nogil:
    return choose(is_under, rows.kept[entry + is_far][i], rows.kept[entry + 1 - is_far][i])


cdef void gaussian_lopsided(Block* b) noexcept nogil:
    cdef const Block* rows = b.like if b.like else b
    if not b.like:
        keep_sides(b)
    b.out.power = 1
    if b.differentiate:
        both_sides(b, rows, True)
    else:
        both_sides(b, rows, False)


register("gaussian_lopsided", gaussian_lopsided)
