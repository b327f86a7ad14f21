# A yes/no outcome whose rows are exact given one merged effect: the commonest mixed model. On an
# even grid a node's odds are the row's times a power, so it takes no exp and no search for a mode.

from libc.math cimport log

cdef enum:
    GROUP = 8  # nodes on one side, which fill the registers
    MOST_GROUPS = 10


cdef struct Grid:  # at (k + 1/2) steps either side of the effect's mean given the readings, in sds
    double step
    double negligible  # a last term's share; the wider the step, the faster the rest fall
    double[GROUP * MOST_GROUPS] weights


cdef struct Cluster:
    const vec* odds  # of each row, against what happened, at that mean
    const double* signs
    Py_ssize_t rows
    vec[2][GROUP] powers  # the effect's odds, and their inverse, at the first group of nodes
    vec total


cdef vec yes_no_clusters(const Model* model, const Segment* batch) noexcept nogil:
    """Clusters that no grid serves take the general way."""
    if model.rows_in_lanes:
        return clusters_value(model, batch)
    cdef ClusterWork w = work_for(model, batch)
    cdef const Segment* rows = batch.members
    cdef const double* signs = rows.terms.data + model.columns * rows.stride
    cdef vec* odds = w.rows
    cdef Cluster cluster
    cdef vec total = read_one_effect(model, batch, &w)
    cdef Grid grid
    cdef Py_ssize_t i, j, start = 0, n = w.sizes.n
    if not set_grid(&grid, &w, rows):
        return clusters_value(model, batch)
    for i in range(rows.rows):
        odds[i] = at_most(-signs[i] * odds[i], 300.0)
    for i in range(rows.rows):  # a pass of its own lets the processor overlap more rows
        odds[i] = quick_exp(odds[i])
    for j in range(n):
        w.centre[j] = quick_exp(0.5 * grid.step * root(w.covariance[j]))
        w.step[j] = inverse(w.centre[j])
    for j in range(n):
        set_powers(cluster.powers[0], w.centre[j])
        set_powers(cluster.powers[1], w.step[j])
        cluster.odds, cluster.signs = odds + start, signs + start
        cluster.rows = rows.membership.ends[start] - start
        if not sum_grid(&grid, &cluster):
            return clusters_value(model, batch)
        w.value[j] = cluster.total
        start += cluster.rows
    return total + summed_logs(w.value, n)


cdef bint set_grid(Grid* grid, const ClusterWork* w, const Segment* rows) noexcept nogil:
    """For an error under 1e-5 at worst, as in `step_size`. Say whether it reaches far enough.

    At a distance y from the real line, each row's chance grows by up to 1 / cos(s y / 2).
    """
    cdef vec widest = splat(1e-4)
    cdef Py_ssize_t j, start = 0, most = 0
    for j in range(w.sizes.n):
        widest = larger(w.covariance[j], widest)
        most = max(most, rows.membership.ends[start] - start)
        start = rows.membership.ends[start]
    cdef double s = sqrt(lane_max(widest))
    cdef double strip = min(2.3 / s, sqrt(24 / (1 + most * s * s / 4)))
    grid.step = 2 * M_PI * strip / (12 + strip * strip / 2 - most * log(cos(s * strip / 2)))
    grid.negligible = 2e-4 * grid.step * grid.step * grid.step
    cdef double fall = exp(-grid.step * grid.step), ratio = fall
    grid.weights[0] = grid.step * 0.3989422804014327 * exp(-grid.step * grid.step / 8)
    for j in range(1, GROUP * MOST_GROUPS):
        grid.weights[j] = max(grid.weights[j - 1] * ratio, 1e-200)
        ratio = max(ratio * fall, 1e-100)
    return grid.step * (GROUP * MOST_GROUPS) > 7


cdef inline void set_powers(vec* out, vec half_step) noexcept nogil:
    cdef vec one = half_step * half_step, two = one * one
    cdef int k
    out[0], out[1] = half_step, half_step * one
    for k in range(2, GROUP):
        out[k] = out[k - 2] * two


cdef inline bint sum_grid(const Grid* grid, Cluster* cluster) noexcept nogil:
    """Outwards until the terms vanish, and say whether they did."""
    cdef vec[2] lasts, further
    cdef Py_ssize_t group, side, way
    cluster.total = splat(0.0)
    fill(further, 2, splat(1.0))
    lasts[0] = add_group(cluster, 0, further, grid.weights)
    lasts[1] = add_group(cluster, 1, further, grid.weights)
    for side in range(2):
        fill(further, 2, splat(1.0))
        group = 1
        while not all_lanes(below(lasts[side], grid.negligible * cluster.total)):
            if group == MOST_GROUPS:
                return False
            for way in range(2):
                further[way] *= cluster.powers[way][GROUP - 1] * cluster.powers[way][0]
            lasts[side] = add_group(cluster, side, further, grid.weights + group * GROUP)
            group += 1
    return True


cdef inline vec add_group(
    Cluster* cluster, Py_ssize_t side, const vec* further, const double* weights
) noexcept nogil:
    """Return its last term. One whose product overflows is 0."""
    cdef vec[GROUP] terms
    cdef vec scaled
    cdef Py_ssize_t i, k, way
    fill(terms, GROUP, splat(1.0))
    for i in range(cluster.rows):
        way = side ^ (cluster.signs[i] > 0)
        scaled = cluster.odds[i] * further[way]
        for k in range(GROUP):
            terms[k] *= 1.0 + scaled * cluster.powers[way][k]
    for k in range(GROUP):
        terms[k] = splat(weights[k]) / terms[k]
    for k in range(0, GROUP, 4):
        cluster.total += (terms[k] + terms[k + 1]) + (terms[k + 2] + terms[k + 3])
    return terms[GROUP - 1]


register_kind("yes_no_clusters", Kind(yes_no_clusters, clusters_gradient, describe_clusters, False))
