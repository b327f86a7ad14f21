# Given the summed covariate's value t, everything else is linear and normal: it is a latent with
# mean t and no variance, on which the others' means and slopes lean. So the readings' log density,
# mu and s2 are parabolas in t, and conditioning at t = -1, 0 and 1 serves every node.
#
# A term's covariance is that given t. It is followed by each latent's lean, and the exposure's sd.

cdef double LEAST_SD = 0.4  # steps: an exposure any narrower would find a false peak on a node


cdef struct Parabolas:  # [power of t][row]; going backward, the derivatives in those
    vec[3][BLOCK] log_density
    vec[3][BLOCK] mu
    vec[3][BLOCK] s2
    vec[BLOCK] centre  # of the exposure


cdef inline bint has_exposure(const Place* at) noexcept nogil:
    """An assigned value has none: its mark says how the truth scatters."""
    return at.segment.nodes.latent < at.model.latents


cdef inline Py_ssize_t leans_at(const Place* at) noexcept nogil:
    return at.term.covariance + at.model.latents * at.model.latents


cdef inline vec exposure_sd(const Place* at, const Reach* reach, Py_ssize_t i) noexcept nogil:
    cdef Lanes steps
    cdef Py_ssize_t lane, r
    for lane in range(LANES):
        r = i * LANES + lane if at.rows.rows_in_lanes else i
        steps.each[lane] = source_of(&at.segment.nodes, reach.first[r])[<int> STEP]
    return larger(LEAST_SD * steps.all, at.model.value[leans_at(at) + at.model.latents])


cdef void start_at_zero(const Place* at, vec* centre) noexcept nogil:
    """Set the predictors for t = 0, and keep the exposure's mean."""
    cdef const Model* model = at.model
    cdef Py_ssize_t i, k
    set_predictors(at)
    if not has_exposure(at):
        fill(centre, at.size, splat(0.0))
        return
    memcpy(centre, model.predictors + mean_at(at.segment.nodes.latent, 0), at.size * sizeof(vec))
    for k in range(model.latents):
        for i in range(at.size):
            model.predictors[mean_at(k, i)] -= model.value[leans_at(at) + k] * centre[i]


cdef inline void move_by(const Place* at, Py_ssize_t i, vec t) noexcept nogil:
    cdef const Model* model = at.model
    cdef Py_ssize_t k, q = model.latents, products = at.segment.nodes.products
    for k in range(q):
        model.predictors[mean_at(k, i)] += model.value[leans_at(at) + k] * t
    for k in range(q + model.extras if products else 0):
        model.predictors[slope_at(q, k, i)] += model.value[products + k] * t


cdef void probe(
    Place at, Workspace* scratch, const Reach* reach, Parabolas* out, vec* precision
) noexcept nogil:
    """Also gives half the exposure's precision. Its normaliser goes into the log density."""
    cdef vec variance = splat(1.0)
    cdef Py_ssize_t i, j, size = at.size * sizeof(vec)
    start_at_zero(&at, out.centre)
    for j in range(3):
        for i in range(at.size):
            move_by(&at, i, splat(1.0 if j else -1.0))
        condition_rows(at, scratch, False)
        memcpy(out.log_density[j], scratch.measurement.part, size)
        memcpy(out.mu[j], scratch.outcome.mu, size)
        memcpy(out.s2[j], scratch.outcome.s2, size)
    fill(scratch.measurement.part, at.size, splat(0.0))
    visit_prevalence(at, scratch, False)
    for i in range(at.size):
        to_powers(out.log_density, i)
        to_powers(out.mu, i)
        to_powers(out.s2, i)
        precision[i] = splat(0.0)
        if has_exposure(&at):
            variance = exposure_sd(&at, reach, i)
            variance *= variance
            precision[i] = 0.5 * inverse(variance)
        scratch.measurement.factor[i] *= variance
        out.log_density[0][i] += row_log(&scratch.measurement, i)


cdef inline void to_powers(vec[3][BLOCK] values, Py_ssize_t i) noexcept nogil:
    cdef vec left = values[0][i], middle = values[1][i], right = values[2][i]
    values[0][i], values[1][i] = middle, 0.5 * (right - left)
    values[2][i] = 0.5 * (right + left) - middle


cdef inline vec height(const vec[3][BLOCK] powers, Py_ssize_t i, vec t) noexcept nogil:
    return powers[0][i] + t * (powers[1][i] + t * powers[2][i])


cdef inline void add_moments(vec[3][BLOCK] sums, Py_ssize_t i, vec t, vec seed) noexcept nogil:
    """The adjoint of `height`."""
    sums[0][i] += seed
    sums[1][i] += seed * t
    sums[2][i] += seed * t * t


cdef inline vec seed_at(const vec[3][BLOCK] sums, Py_ssize_t i, double t) noexcept nogil:
    """The adjoint of `to_powers`."""
    return 0.5 * (sums[2][i] + t * sums[1][i]) if t else sums[0][i] - sums[2][i]


cdef void add_probe_scores(Place at, Workspace* scratch, const Parabolas* sums) noexcept nogil:
    """The adjoint of `probe`."""
    cdef const Model* model = at.model
    cdef const Nodes* nodes = &at.segment.nodes
    cdef vec[BLOCK] centre
    cdef vec pulled, seed
    cdef Py_ssize_t i, k, q = model.latents
    cdef int t
    start_at_zero(&at, centre)
    for t in range(-1, 2):
        for i in range(at.size):
            move_by(&at, i, splat(-1.0 if t < 0 else 1.0))
            scratch.weight[i] = seed_at(sums.log_density, i, t)
            scratch.outcome.g1[i] = seed_at(sums.mu, i, t)
            scratch.outcome.g2[i] = seed_at(sums.s2, i, t)
        condition_rows(at, scratch, True)
        for i in range(at.size if has_exposure(&at) else 0):
            pulled = splat(0.0) if t else sums.centre[i]
            for k in range(q):
                if k != nodes.latent:
                    seed = model.seeds[mean_at(k, i)]
                    model.adjoint[leans_at(&at) + k] += seed * (<double> t - centre[i])
                    pulled -= seed * model.value[leans_at(&at) + k]
            model.seeds[mean_at(nodes.latent, i)] = pulled
        for k in range(q + model.extras if nodes.products else 0):
            for i in range(at.size):
                model.adjoint[nodes.products + k] += <double> t * model.seeds[slope_at(q, k, i)]
        add_seeds(&at)
    memcpy(scratch.weight, sums.log_density[0], at.size * sizeof(vec))
    visit_prevalence(at, scratch, True)
