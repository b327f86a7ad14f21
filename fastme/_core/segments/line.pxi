# A Gaussian outcome on one covariate with an error bar on every row: the commonest model that has
# no cross-products. Its two normals make one bivariate normal, which takes one division a row.
#
# With r and g the residuals of w and y from their means, Sigma the variance of x, e that of its
# error, n that of y given x, and c the covariance of the two errors, nothing cancels in
#     determinant = (Sigma + e) n + b^2 Sigma e - c (2 b Sigma + c)
#     determinant * distance = n r^2 + e g^2 + Sigma (g - b r)^2 - 2 c r g


cdef vec line_segment(const Model* model, const Segment* segment) noexcept nogil:
    cdef Window window = Window(0, 0, 0)
    cdef Place at = first_row(model, segment)
    cdef vec slope = model.predictors[slope_at(1, 0, 0)]
    cdef vec extra_slope = model.predictors[slope_at(1, 1, 0)] if model.extras else splat(0.0)
    cdef vec total = splat(0.0), value
    while advance(model, segment, &window):
        at = place_of(model, segment, 0, window)
        if model.rows_in_lanes:
            value = line_block(at, slope, extra_slope, True, True)
        elif segment.crossed:
            value = line_block(at, slope, extra_slope, False, True)
        else:
            value = line_block(at, slope, extra_slope, False, False)
        total += masked(window, value)
    return -0.5 * total


cdef inline vec line_block(
    Place at, vec b, vec extra_slope, bint rows_in_lanes, bint crossed
) noexcept nogil:
    """The summed distances and log determinants."""
    cdef const Model* model = at.model
    cdef Py_ssize_t i, p = model.columns
    cdef Rows rows = Rows(at.rows.data, at.rows.stride, rows_in_lanes)
    cdef vec* means = model.predictors + mean_at(0, 0)
    cdef vec* levels = model.predictors
    cdef Py_ssize_t step = p > 1  # with an intercept alone, every row reads the first row's means
    cdef Py_ssize_t size = at.size if step else 1
    predict(model.value + at.term.mean, p, rows, size, means)
    predict(model.value + model.coefficients, p, rows, size, levels)
    for i in range(size):
        levels[i] += b * means[i]
        means[i] += model.value[at.segment.shift[0]]

    cdef const int* known_column = at.segment.known_column
    cdef Py_ssize_t error = known_column[0], cross = known_column[cross_entry(1, 0)]
    cdef Py_ssize_t extra = known_column[extra_entry(1, 0)] if model.extras else cross
    cdef vec scatter = model.value[at.segment.own], extra_gain = extra_slope * extra_slope
    cdef vec sigma = model.value[at.term.covariance], added = model.value[at.segment.error[0]]
    cdef vec r, g, t, e, n, c, determinant, distance, total = splat(0.0), product = splat(1.0)
    cdef vec[BLOCK] determinants
    for i in range(at.size):
        r, g = cell(rows, p, i) - means[i * step], cell(rows, p + 1, i) - levels[i * step]
        e, n = cell(rows, error, i) + added, scatter + extra_gain * cell(rows, extra, i)
        t = g - b * r
        determinant = (sigma + e) * n + b * b * sigma * e
        distance = n * r * r + e * g * g + sigma * t * t
        if crossed:
            c = cell(rows, cross, i)
            determinant -= c * (2.0 * b * sigma + c)
            distance -= (c + c) * r * g
        total += distance / determinant
        product *= determinant
        determinants[i] = determinant
    return total + log_product(product, determinants, at.size)


register_kind("line", Kind(line_segment, rowwise_segment, describe_segment, False))
