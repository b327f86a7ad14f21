# Given the summed covariate's value t, everything else is linear and normal: it is a latent with
# mean t and no variance, on which the others' means and slopes lean. So the readings' log density,
# mu and s2 are parabolas in t, and conditioning at t = -1, 0 and 1 serves every node.
#
# A term's covariance is that given t. It is followed by each latent's lean, and the exposure's sd.

ctypedef vec[BLOCK] Column


cdef struct Parabolas:  # [power of t][row]; going backward, the derivatives in those
    Column[3] log_density
    Column[3] mu
    Column[3] s2
    Column centre  # of the exposure


cdef inline bint has_exposure(const Place* at) noexcept nogil:
    """An assigned value has none: its mark says how the truth scatters."""
    return at.segment.nodes.latent < at.model.latents


cdef inline Py_ssize_t leans_at(const Place* at) noexcept nogil:
    return at.term.covariance + at.model.latents * at.model.latents


cdef inline vec exposure_precision(const Place* at) noexcept nogil:
    cdef vec sd = at.model.value[sd_slot(at.model, at.term)]
    return inverse(sd * sd) if has_exposure(at) else splat(0.0)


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


cdef inline void move_by(const Place* at, const vec* t, Py_ssize_t step) noexcept nogil:
    """Each row by its entry of t; or with a `step` of 0, all by the first."""
    cdef const Model* model = at.model
    cdef Py_ssize_t i, k, q = model.latents, products = at.segment.nodes.products
    cdef vec* moved
    cdef vec rate
    for k in range(q):
        moved, rate = model.predictors + mean_at(k, 0), model.value[leans_at(at) + k]
        for i in range(at.size):
            moved[i] += rate * t[i * step]
    for k in range(q + model.extras if products else 0):
        moved, rate = model.predictors + slope_at(q, k, 0), model.value[products + k]
        for i in range(at.size):
            moved[i] += rate * t[i * step]


cdef inline void move_to_probe(const Place* at, int t) noexcept nogil:
    """From the one before, or to the first from 0."""
    cdef vec by = splat(-1.0 if t < 0 else 1.0)
    move_by(at, &by, 0)


cdef void probe(Place at, Workspace* scratch, Parabolas* out) noexcept nogil:
    cdef Logs* logs = &scratch.measurement
    cdef Py_ssize_t i, size = at.size * sizeof(vec)
    cdef bint is_shared = at.segment.shared_errors and at.term.level < 0
    cdef bint is_alike = at.segment.shared_errors and at.segment.exact  # in their parabolas' bends
    cdef Place some = at
    cdef vec constant, bend
    cdef int t
    start_at_zero(&at, out.centre)
    for t in range(-1, 2):
        move_to_probe(&at, t)
        some.size = 1 if t < 0 and is_alike else at.size
        condition_rows(some, scratch, FORWARD)
        memcpy(out.log_density[t + 1], logs.part, size)
        memcpy(out.mu[t + 1], scratch.outcome.mu, size)
        if not at.segment.exact:
            memcpy(out.s2[t + 1], scratch.outcome.s2, size)
    fill(logs.part, at.size, splat(0.0))
    visit_prevalence(at, scratch, False)
    constant = row_log(logs, 0)
    bend = out.log_density[0][0] - 2.0 * out.log_density[1][0] + out.log_density[2][0]
    for i in range(at.size):
        if is_alike:
            out.log_density[0][i] = bend + 2.0 * out.log_density[1][i] - out.log_density[2][i]
            out.mu[0][i] = 2.0 * out.mu[1][i] - out.mu[2][i]
        to_powers(out.log_density, i)
        to_powers(out.mu, i)
        if not at.segment.exact:
            to_powers(out.s2, i)
        out.log_density[0][i] += constant if is_shared else row_log(logs, i)


cdef inline void to_powers(Column* values, Py_ssize_t i) noexcept nogil:
    cdef vec left = values[0][i], middle = values[1][i], right = values[2][i]
    values[0][i], values[1][i] = middle, 0.5 * (right - left)
    values[2][i] = 0.5 * (right + left) - middle


cdef inline vec height(Column* powers, Py_ssize_t i, vec t) noexcept nogil:
    return powers[0][i] + t * (powers[1][i] + t * powers[2][i])


cdef inline void add_moments(Column* sums, Py_ssize_t i, vec t, vec seed) noexcept nogil:
    """The adjoint of `height`."""
    sums[0][i] += seed
    sums[1][i] += seed * t
    sums[2][i] += seed * t * t


cdef inline vec seed_at(Column* sums, Py_ssize_t i, double t) noexcept nogil:
    """The adjoint of `to_powers`."""
    return 0.5 * (sums[2][i] + t * sums[1][i]) if t else sums[0][i] - sums[2][i]


cdef void add_probe_scores(Place at, Workspace* scratch, Parabolas* sums) noexcept nogil:
    """The adjoint of `probe`."""
    cdef const Model* model = at.model
    cdef const Nodes* nodes = &at.segment.nodes
    cdef vec[BLOCK] centre
    cdef vec pulled, seed
    cdef Py_ssize_t i, k, q = model.latents
    cdef int t
    start_at_zero(&at, centre)
    for t in range(-1, 2):
        move_to_probe(&at, t)
        for i in range(at.size):
            scratch.weight[i] = seed_at(sums.log_density, i, t)
            scratch.outcome.g1[i] = seed_at(sums.mu, i, t)
            scratch.outcome.g2[i] = seed_at(sums.s2, i, t)
        condition_rows(at, scratch, BACKWARD)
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
