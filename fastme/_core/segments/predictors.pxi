# The linear predictors in the exact columns z, for a whole block at once, and their adjoints:
# c'z, each latent's mean, and each latent's and extra's slope. A seed is a derivative in one.

cdef struct Place:  # a block of one term's rows
    const Model* model
    const Segment* segment
    const Term* term
    Rows rows
    Py_ssize_t size


cdef inline Py_ssize_t predictor_count(const Model* model) noexcept nogil:
    return 1 + 2 * model.latents + model.extras


cdef inline Py_ssize_t mean_at(Py_ssize_t k, Py_ssize_t i) noexcept nogil:
    return (1 + k) * BLOCK + i


cdef inline Py_ssize_t slope_at(Py_ssize_t q, Py_ssize_t k, Py_ssize_t i) noexcept nogil:
    return (1 + q + k) * BLOCK + i


cdef void set_predictors(const Place* at) noexcept nogil:
    cdef const Model* model = at.model
    cdef Py_ssize_t k, p = model.columns, q = model.latents
    cdef const vec* slopes
    cdef vec* out
    predict(model.value + model.coefficients, p, at.rows, at.size, model.predictors)
    for k in range(q):
        out = model.predictors + mean_at(k, 0)
        predict(model.value + at.term.mean + k * p, p, at.rows, at.size, out)
    for k in range(q + model.extras):
        slopes, out = model.value + model.slopes + k * p, model.predictors + slope_at(q, k, 0)
        if at.segment.shared_slopes:
            predict(slopes, p, Rows(at.term.anchor, 1, False), 1, out)
            fill(out, at.size, out[0])
        else:
            predict(slopes, p, at.rows, at.size, out)


cdef void add_seeds(const Place* at) noexcept nogil:
    """The adjoint of `set_predictors`."""
    cdef const Model* model = at.model
    cdef Py_ssize_t i, k, p = model.columns, q = model.latents
    cdef vec* seeds
    cdef vec* out
    gather(model.seeds, p, at.rows, at.size, model.adjoint + model.coefficients)
    for k in range(q):
        seeds, out = model.seeds + mean_at(k, 0), model.adjoint + at.term.mean + k * p
        gather(seeds, p, at.rows, at.size, out)
    for k in range(q + model.extras):
        seeds, out = model.seeds + slope_at(q, k, 0), model.adjoint + model.slopes + k * p
        if at.segment.shared_slopes:
            for i in range(1, at.size):
                seeds[0] += seeds[i]
            gather(seeds, p, Rows(at.term.anchor, 1, False), 1, out)
        else:
            gather(seeds, p, at.rows, at.size, out)


cdef void predict(
    const vec* coefficients, Py_ssize_t width, Rows rows, Py_ssize_t size, vec* out
) noexcept nogil:
    """out = the first `width` columns times their coefficients."""
    predict_from(splat(0.0), coefficients, width, rows, size, out)


cdef inline void predict_from(
    vec start, const vec* coefficients, Py_ssize_t width, Rows rows, Py_ssize_t size, vec* out
) noexcept nogil:
    if rows.rows_in_lanes:
        predict_rows(start, coefficients, width, Rows(rows.data, rows.stride, True), size, out)
    else:
        predict_rows(start, coefficients, width, Rows(rows.data, rows.stride, False), size, out)


cdef inline void predict_rows(
    vec start, const vec* coefficients, Py_ssize_t width, Rows rows, Py_ssize_t size, vec* out
) noexcept nogil:
    cdef vec[8] sums
    cdef Py_ssize_t i = 0, j, k
    while i + 8 <= size:
        fill(sums, 8, start)
        for j in range(width):
            for k in range(8):
                sums[k] += coefficients[j] * cell(rows, j, i + k)
        for k in range(8):
            out[i + k] = sums[k]
        i += 8
    for k in range(i, size):
        sums[0] = start
        for j in range(width):
            sums[0] += coefficients[j] * cell(rows, j, k)
        out[k] = sums[0]


cdef void gather(
    const vec* seeds, Py_ssize_t width, Rows rows, Py_ssize_t size, vec* out
) noexcept nogil:
    """Add to `out` each of the first `width` columns times the seeds: the adjoint of `predict`."""
    cdef vec[4] sums
    cdef Py_ssize_t i, j, k
    for j in range(width):
        fill(sums, 4, splat(0.0))
        i = 0
        while rows.rows_in_lanes and i + 4 <= size:
            for k in range(4):
                sums[k] += seeds[i + k] * cell(rows, j, i + k)
            i += 4
        for k in range(i, size):
            sums[0] += seeds[k] * cell(rows, j, k)
        out[j] += (sums[0] + sums[1]) + (sums[2] + sums[3])
