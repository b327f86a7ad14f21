# The scratch of one batch of clusters. A cluster's effects are N(0, I) before any data. Its nodes
# are at centre + the sum of t * axis, for each row t of the quadrature.

cdef struct ClusterWork:
    Sizes sizes
    vec* memory
    Py_ssize_t used
    # Stacks. The readings' log density is level + pull'effects - effects'precision effects / 2.
    vec* level
    vec* pull
    vec* precision  # with the prior's
    vec* weight  # the outcome's information on eta, summed over the rows
    vec* information  # and on the effects
    vec* factor  # of precision + information
    vec* centre
    vec* step
    vec* axes
    vec* nodes  # the log of each one's share of the integral, and later that share
    vec* value  # the log of the integral
    vec* mean  # of t
    vec* covariance
    vec* spread  # its factor
    vec* corners  # effects at which to differentiate; see scores.pxi
    vec* leans
    vec* spare  # two vectors
    # A run for each: every row's mu, its s2, and its loading on each axis.
    vec* rows
    Py_ssize_t row_stride
    # For one block of rows.
    vec* effects
    vec* moments
    vec* unshifted
    vec* seeds


cdef inline vec* carve(ClusterWork* w, Py_ssize_t size) noexcept nogil:
    w.used += size
    return w.memory + (w.used - size)


cdef ClusterWork carve_work(
    const Model* model, Py_ssize_t n, Py_ssize_t row_stride
) noexcept nogil:
    cdef Py_ssize_t d = model.quadrature.axes
    cdef ClusterWork w
    w.sizes, w.memory, w.used, w.row_stride = Sizes(d, n), model.cluster_work, 0, row_stride
    w.effects, w.moments = carve(&w, d * BLOCK), carve(&w, (2 + d) * BLOCK)
    w.unshifted = carve(&w, (1 + model.latents) * BLOCK)
    w.seeds = carve(&w, predictor_count(model) * BLOCK)
    w.level, w.weight, w.value = carve(&w, n), carve(&w, n), carve(&w, n)
    w.pull, w.centre, w.step = carve(&w, d * n), carve(&w, d * n), carve(&w, d * n)
    w.precision, w.information = carve(&w, d * d * n), carve(&w, d * d * n)
    w.factor, w.axes, w.spare = carve(&w, d * d * n), carve(&w, d * d * n), carve(&w, 2 * d * n)
    w.rows = carve(&w, (2 + d) * row_stride)
    w.nodes = carve(&w, model.quadrature.count * n)
    w.mean, w.covariance, w.spread = carve(&w, d * n), carve(&w, d * d * n), carve(&w, d * d * n)
    w.corners, w.leans = carve(&w, (d + 1) * d * n), carve(&w, (d + 1) * d * n)
    return w


cdef inline Py_ssize_t vectors_for(const Model* model, Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES if model.rows_in_lanes else count


cdef ClusterWork work_for(const Model* model, const Segment* batch) noexcept nogil:
    cdef Py_ssize_t k, rows = 0
    for k in range(batch.member_count):
        rows += vectors_for(model, batch.members[k].rows)
    return carve_work(model, vectors_for(model, batch.rows), rows)


cdef take_cluster_work(Model* model, const Segment* segments, Py_ssize_t count, Arena arena):
    cdef Py_ssize_t s, most = 0
    model.rows_in_lanes = False  # which needs the more
    for s in range(count):
        most = max(most, work_for(model, &segments[s]).used if segments[s].member_count else 0)
    model.cluster_work = arena.vectors(max(most, carve_work(model, 0, 0).used))
