# The linear-Gaussian step for one row, and its gradient. Given the exact columns z, the latents
# x are N(mean, Sigma); the readings are w = H x + shift + error, with error covariance R; and
# eta = c'z + b'x + extra, where each extra is a slope times noise of known variance.
#
#     S = H Sigma H' + R                     r = w - shift - H mean
#     a = S^-1 (H Sigma b + cov(w, extra))   d = b - H'a
#     mu = c'z + b'mean + a'r                s2 = var(eta - a'w), a sum of squares in d and a
#
# Every function is inlined, so that a caller with constant sizes keeps the row in registers.

cdef struct Row:
    Py_ssize_t m  # readings
    Py_ssize_t q  # latents
    vec* error  # R
    vec* precision  # S^-1
    vec* cross  # cov(w, extra)
    vec* gain  # a
    vec* residual  # r
    vec* weighted  # S^-1 r
    vec* slope  # b
    vec* unexplained  # d
    vec* spread  # Sigma d, which is cov(x, eta | w)
    vec* mean
    vec* evidence  # H' S^-1 r
    vec determinant
    vec distance  # r' S^-1 r
    vec mu
    vec s2


cdef inline Py_ssize_t row_work_size(Py_ssize_t m, Py_ssize_t q) noexcept nogil:
    return 2 * m * m + 4 * m + 5 * q


cdef inline Row carve_row(vec* work, Py_ssize_t m, Py_ssize_t q) noexcept nogil:
    cdef Row row
    row.m, row.q = m, q
    row.error = work
    row.precision = row.error + m * m
    row.cross = row.precision + m * m
    row.gain = row.cross + m
    row.residual = row.gain + m
    row.weighted = row.residual + m
    row.slope = row.weighted + m
    row.unexplained = row.slope + q
    row.spread = row.unexplained + q
    row.mean = row.spread + q
    row.evidence = row.mean + q
    row.determinant = row.distance = row.mu = row.s2 = splat(0.0)
    return row


cdef inline Py_ssize_t latent_of(const Place* at, const Row* row, Py_ssize_t j) noexcept nogil:
    return 0 if row.q == 1 else at.segment.latent[j]


# The known covariances are listed as m * m among the readings, m with the outcome, then the extras.
cdef inline Py_ssize_t cross_entry(Py_ssize_t m, Py_ssize_t j) noexcept nogil:
    return m * m + j


cdef inline Py_ssize_t extra_entry(Py_ssize_t m, Py_ssize_t k) noexcept nogil:
    return m * m + m + k


cdef inline vec known(const Place* at, Py_ssize_t entry, Py_ssize_t i) noexcept nogil:
    if at.segment.shared_errors:
        return splat(at.segment.known_value[entry])
    return cell(at.rows, at.segment.known_column[entry], i)


cdef inline void set_precision(const Place* at, Row* row, Py_ssize_t i) noexcept nogil:
    """R, S^-1 and the determinant of S."""
    cdef const vec* sigma = at.model.value + at.term.covariance
    cdef vec* p = row.precision
    cdef vec* swept = row.gain  # free until `set_gain`
    cdef vec pivot, floor, scale
    cdef Py_ssize_t j, k, n, m = row.m
    for j in range(m):
        row.cross[j] = known(at, cross_entry(m, j), i)
        for k in range(j + 1):
            n = j * m + k
            row.error[n] = at.model.value[at.segment.error[n]] + known(at, n, i)
            row.error[k * m + j] = row.error[n]
            p[n] = row.error[n] + sigma[latent_of(at, row, j) * row.q + latent_of(at, row, k)]
    row.determinant = splat(1.0)
    for n in range(m):  # the sweep operator, on the lower triangle; it ends with minus the inverse
        pivot = p[n * m + n]
        if n:  # a pivot that is lost in rounding could be anything, so the point is rejected
            floor = 1e-14 * sigma[latent_of(at, row, n) * (row.q + 1)]
            pivot = choose(below(floor, pivot), pivot, splat(NAN))
        row.determinant *= pivot
        pivot = inverse(pivot)
        for j in range(m):
            swept[j] = p[max(j, n) * m + min(j, n)]
        for j in range(m):
            scale = swept[j] * pivot
            for k in range(j + 1):
                p[j * m + k] -= scale * swept[k]
        for j in range(m):
            p[max(j, n) * m + min(j, n)] = swept[j] * pivot
        p[n * m + n] = -pivot
    for j in range(m):
        for k in range(j + 1):
            p[j * m + k] = -p[j * m + k]
            p[k * m + j] = p[j * m + k]


cdef inline vec dot(const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef vec total = a[0] * b[0] if count else splat(0.0)
    cdef Py_ssize_t j
    for j in range(1, count):
        total += a[j] * b[j]
    return total


cdef inline void set_gain(const Place* at, Row* row, Py_ssize_t i) noexcept nogil:
    """b, a, d and s2."""
    cdef const vec* sigma = at.model.value + at.term.covariance
    cdef vec* covariance = row.weighted  # cov(w, eta); the space is free until `set_centre`
    cdef vec s2, slope
    cdef Py_ssize_t j, k, m = row.m, q = row.q
    for k in range(q):
        row.slope[k] = row.unexplained[k] = at.model.predictors[slope_at(q, k, i)]
    for j in range(m):
        covariance[j] = row.cross[j] + dot(sigma + latent_of(at, row, j) * q, row.slope, q)
    for j in range(m):
        row.gain[j] = dot(row.precision + j * m, covariance, m)
        row.unexplained[latent_of(at, row, j)] -= row.gain[j]
    for k in range(q):
        row.spread[k] = dot(sigma + k * q, row.unexplained, q)
    s2 = dot(row.unexplained, row.spread, q)
    for j in range(m):
        s2 += row.gain[j] * (dot(row.error + j * m, row.gain, m) - 2.0 * row.cross[j])
    for k in range(at.model.extras):
        slope = at.model.predictors[slope_at(q, q + k, i)]
        s2 += slope * slope * known(at, extra_entry(m, k), i)
    row.s2 = at_least(s2, 0.0)


cdef inline void set_centre(const Place* at, Row* row, Py_ssize_t i) noexcept nogil:
    """r, S^-1 r and mu."""
    cdef const Model* model = at.model
    cdef Py_ssize_t j, k, m = row.m
    row.mu = model.predictors[i]
    for k in range(row.q):
        row.mean[k] = model.predictors[mean_at(k, i)]
        row.mu += row.slope[k] * row.mean[k]
    for j in range(m):
        row.residual[j] = (
            cell(at.rows, model.columns + j, i)
            - model.value[at.segment.shift[j]] * cell(at.rows, 0, i)
            - row.mean[latent_of(at, row, j)]
        )
        row.mu += row.gain[j] * row.residual[j]
    for j in range(m):
        row.weighted[j] = dot(row.precision + j * m, row.residual, m)
    row.distance = dot(row.weighted, row.residual, m)


cdef inline void condition(const Place* at, Row* row, Py_ssize_t i) noexcept nogil:
    """Move `row` to row i, redoing only what differs from row i - 1."""
    if i == 0 or not at.segment.shared_errors:
        set_precision(at, row, i)
    if i == 0 or not (at.segment.shared_errors and at.segment.shared_slopes):
        set_gain(at, row, i)
    set_centre(at, row, i)


cdef inline void update_mean(const Place* at, Row* row) noexcept nogil:
    """Move the mean of x from given z to given w too."""
    cdef const vec* sigma = at.model.value + at.term.covariance
    cdef Py_ssize_t j, k
    fill(row.evidence, row.q, splat(0.0))
    for j in range(row.m):
        row.evidence[latent_of(at, row, j)] += row.weighted[j]
    for k in range(row.q):
        row.mean[k] += dot(sigma + k * row.q, row.evidence, row.q)


cdef inline vec* unexplained_of(const Model* model, Py_ssize_t k) noexcept nogil:
    return model.exposed + k * BLOCK


cdef inline vec* evidence_of(const Model* model, Py_ssize_t k) noexcept nogil:
    return unexplained_of(model, model.latents + k)


cdef inline vec* precision_of(const Model* model, Py_ssize_t j, Py_ssize_t k) noexcept nogil:
    return unexplained_of(model, (2 + j) * model.latents + k)


cdef inline void expose(const Place* at, const Row* row, Py_ssize_t i) noexcept nogil:
    """Keep the derivatives in the latents' means: of mu, and twice of the readings' log density."""
    cdef const Model* model = at.model
    cdef Py_ssize_t j, k
    for j in range(row.q):
        unexplained_of(model, j)[i] = row.unexplained[j]
        for k in range(row.q if row.m else 0):
            evidence_of(model, j)[i] = precision_of(model, j, k)[i] = splat(0.0)
    for j in range(row.m):
        evidence_of(model, latent_of(at, row, j))[i] += row.weighted[j]
        for k in range(row.m):
            precision_of(model, latent_of(at, row, j), latent_of(at, row, k))[i] += (
                row.precision[j * row.m + k]
            )


cdef inline void add_scores(
    const Place* at, Row* row, Py_ssize_t i, vec weight, vec g1, vec h
) noexcept nogil:
    """Add the gradient of weight * log N(r; 0, S) + g1 * mu + h * s2 to the adjoints and seeds."""
    cdef const Model* model = at.model
    cdef const Segment* segment = at.segment
    cdef vec* sigma_bar = model.adjoint + at.term.covariance
    cdef vec half = 0.5 * weight, pulled, left, right, trace
    cdef Py_ssize_t j, k, m = row.m, q = row.q
    update_mean(at, row)
    model.seeds[i] = g1
    for j in range(q):
        pulled = g1 * row.unexplained[j]
        model.seeds[mean_at(j, i)] = pulled + weight * row.evidence[j]
        model.seeds[slope_at(q, j, i)] = g1 * row.mean[j] + 2.0 * h * row.spread[j]
        left, right = half * row.evidence[j] + pulled, h * row.unexplained[j]
        for k in range(q):
            sigma_bar[j * q + k] += left * row.evidence[k] + right * row.unexplained[k]
    for k in range(model.extras):
        j = slope_at(q, q + k, i)
        model.seeds[j] = 2.0 * h * model.predictors[j] * known(at, extra_entry(m, k), i)
    for j in range(m):
        pulled = g1 * row.gain[j]
        model.adjoint[segment.shift[j]] += (weight * row.weighted[j] - pulled) * cell(at.rows, 0, i)
        left, right = half * row.weighted[j] - pulled, h * row.gain[j]
        for k in range(m):
            trace = half * segment.mass * row.precision[j * m + k]
            sigma_bar[latent_of(at, row, j) * q + latent_of(at, row, k)] -= trace
            model.adjoint[segment.error[j * m + k]] += (
                left * row.weighted[k] + right * row.gain[k] - trace
            )
