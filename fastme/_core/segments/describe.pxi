# The general kind's row-by-row results at a batch of points, for prediction and the like.

cdef enum Field:  # in the order of likelihood.layout.Description
    LOG_WEIGHT
    LOG_LIKELIHOOD
    MU
    S2
    MOMENTS  # then a mean and a variance for each latent and each extra


cdef void describe_segment(
    const Model* model, const Segment* segment, Fields out, Py_ssize_t first
) noexcept nogil:
    """Fill out[field, term, row, first:first + LANES]."""
    cdef Window window = Window(0, 0, 0)
    cdef Place at
    cdef Py_ssize_t t
    while advance(model, segment, &window):
        for t in range(segment.term_count):
            at = place_of(model, segment, t, window)
            evaluate_term(at, &model.spaces[t], window)
            describe_term(at, &model.spaces[t], out, t, window, first)


cdef void describe_term(
    Place at, const Workspace* space, Fields out, Py_ssize_t term, Window window, Py_ssize_t first
) noexcept nogil:
    store_fields(space, &space.outcome.out if at.segment.family else NULL, out, term, window, first)
    if at.model.differentiate:
        describe_latents(
            at, &space.outcome, window.size, &out[<int> MOMENTS, term, window.start, first],
            out.strides[0] // 8, out.shape[3], out.shape[3] - first,
        )


cdef inline void store_fields(
    const Workspace* space, const Logs* outcome,
    Fields out, Py_ssize_t term, Window window, Py_ssize_t first,
) noexcept nogil:
    cdef vec[<int> MOMENTS] fields
    cdef Py_ssize_t i, k
    for i in range(window.size):
        fields[<int> LOG_WEIGHT] = row_log(&space.measurement, i)
        fields[<int> LOG_LIKELIHOOD] = row_log(outcome, i) if outcome else splat(0.0)
        fields[<int> MU], fields[<int> S2] = space.outcome.mu[i], space.outcome.s2[i]
        for k in range(<int> MOMENTS):
            store_first(&out[k, term, window.start + i, first], fields[k], out.shape[3] - first)


cdef void describe_latents(
    Place at, const Block* block, Py_ssize_t size,
    double* out, Py_ssize_t field_stride, Py_ssize_t row_stride, Py_ssize_t count,
) noexcept nogil:
    """Given y too, x has mean m + c g1 and variance v + c^2 g2, where c = cov(x, eta | w)."""
    cdef const Model* model = at.model
    cdef const vec* sigma = model.value + at.term.covariance
    cdef Py_ssize_t i, j, k, n, m = at.segment.readings, q = model.latents
    cdef Row row = carve_row(model.row_work, m, q)
    cdef vec mean, variance, c, g1 = splat(0.0), g2 = splat(0.0)
    for i in range(size):
        condition(&at, &row, i)
        update_mean(&at, &row)
        if at.segment.family:
            g1, g2 = block.g1[i], block.g2[i]
        for k in range(q + model.extras):
            if k < q:
                mean, variance, c = row.mean[k], sigma[k * q + k], row.spread[k]
                for j in range(m):
                    row.residual[j] = sigma[k * q + latent_of(&at, &row, j)]
                for j in range(m):
                    variance -= row.residual[j] * dot(row.precision + j * m, row.residual, m)
            else:
                mean, variance = splat(0.0), known(&at, extra_entry(m, k - q), i)
                c = variance * model.predictors[slope_at(q, k, i)]
            n = 2 * k * field_stride + i * row_stride
            store_first(out + n, mean + c * g1, count)
            store_first(out + n + field_stride, at_least(variance + c * c * g2, 0.0), count)


register_kind("rowwise", Kind(rowwise_segment, rowwise_segment, describe_segment, False))
