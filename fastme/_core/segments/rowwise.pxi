# The general way through a segment: condition on each row in turn, and sum over its terms.
# Cross-products take it too, as the few rows of their triangular factor.

cdef vec rowwise_segment(const Model* model, const Segment* segment) noexcept nogil:
    cdef Workspace* spaces = model.spaces
    cdef Window window = Window(0, 0, 0)
    cdef vec total = splat(0.0), value
    cdef Py_ssize_t t
    while advance(model, segment, &window):
        for t in range(segment.term_count):
            evaluate_term(place_of(model, segment, t, window), &spaces[t], window)
        if segment.term_count > 1:
            value = sum_over_terms(spaces, segment.term_count, window, model.differentiate)
        else:
            value = total_log(&spaces.measurement, window.size)
            if segment.family:
                value += total_log(&spaces.outcome.out, window.size)
            if model.differentiate:
                fill(spaces.weight, window.size, masked(window, splat(1.0)))
        total += masked(window, value)
        if model.differentiate:
            for t in range(segment.term_count):
                if segment.family:
                    add_own_scores(model, segment, &spaces[t])
                    weigh_scores(&spaces[t], window)
                visit_rows(place_of(model, segment, t, window), &spaces[t], True)
    return total


cdef inline void weigh_scores(Workspace* space, Window window) noexcept nogil:
    """Going backward, g1 and g2 hold the row's derivatives in this term's mu and s2."""
    cdef Block* block = &space.outcome
    cdef Py_ssize_t i
    for i in range(window.size):
        block.g2[i] = 0.5 * space.weight[i] * (block.g2[i] + block.g1[i] * block.g1[i])
        block.g1[i] *= space.weight[i]


cdef void evaluate_term(Place at, Workspace* space, Window window) noexcept nogil:
    visit_rows(at, space, False)
    if at.segment.family:
        call_family(&at, space, window)


cdef void visit_rows(Place at, Workspace* space, bint backward) noexcept nogil:
    """The same loop, compiled once more for each of the commonest sizes."""
    cdef Py_ssize_t m = at.segment.readings, q = at.model.latents
    cdef vec[64] work
    set_predictors(&at)
    if m == 0 and q == 0:
        visit_sized(at, carve_row(work, 0, 0), space, backward)
    elif m == 1 and q == 1:
        visit_sized(at, carve_row(work, 1, 1), space, backward)
    elif m == 2 and q == 1:
        visit_sized(at, carve_row(work, 2, 1), space, backward)
    elif m == 2 and q == 2:
        visit_sized(at, carve_row(work, 2, 2), space, backward)
    elif m == 3 and q == 1:
        visit_sized(at, carve_row(work, 3, 1), space, backward)
    elif m == 3 and q == 2:
        visit_sized(at, carve_row(work, 3, 2), space, backward)
    else:
        visit_sized(at, carve_row(at.model.row_work, m, q), space, backward)
    if backward:
        add_seeds(&at)
    if at.term.sign:
        visit_prevalence(at, space, backward)


cdef inline void visit_sized(Place at, Row row, Workspace* space, bint backward) noexcept nogil:
    # Local copies tell the compiler that no store below can change them.
    cdef Model model = at.model[0]
    cdef Segment segment = at.segment[0]
    cdef Term term = at.term[0]
    at.model, at.segment, at.term = &model, &segment, &term
    cdef Block* block = &space.outcome
    cdef vec log_weight = model.value[term.log_weight], weight
    cdef vec g1 = splat(0.0), h = splat(0.0)
    cdef Py_ssize_t i
    if not backward:
        space.measurement.power = -0.5 * segment.mass
        for i in range(at.size):
            condition(&at, &row, i)
            block.mu[i], block.s2[i] = row.mu, row.s2
            space.measurement.part[i] = log_weight - 0.5 * row.distance
            space.measurement.factor[i] = row.determinant
        return
    for i in range(at.size):
        condition(&at, &row, i)
        weight = space.weight[i]
        if segment.family:
            g1, h = block.g1[i], block.g2[i]
        add_scores(&at, &row, i, weight, g1, h)
        model.adjoint[term.log_weight] += weight


cdef void visit_prevalence(Place at, Workspace* space, bint backward) noexcept nogil:
    """A term's weight may have a factor expit(sign * linear predictor)."""
    cdef const Model* model = at.model
    cdef vec* eta = model.seeds
    cdef double sign = at.term.sign
    cdef vec p, q
    cdef Py_ssize_t i
    predict(model.value + model.prevalence, model.columns, at.rows, at.size, eta)
    if backward:
        for i in range(at.size):
            expit_pair(sign * eta[i], &p, &q)
            model.seeds[i] = sign * space.weight[i] * q
        gather(model.seeds, model.columns, at.rows, at.size, model.adjoint + model.prevalence)
        return
    for i in range(at.size):
        p = 1.0 + quick_exp(-magnitude(eta[i]))
        space.measurement.part[i] += at_most(sign * eta[i], 0.0)
        space.measurement.factor[i] *= p * p  # the factors' power is -1/2


cdef vec sum_over_terms(
    Workspace* spaces, Py_ssize_t count, Window window, bint with_weights
) noexcept nogil:
    """The log of each row's sum, added over rows."""
    cdef Logs sums
    cdef Workspace* space
    cdef vec scale, factor
    cdef Py_ssize_t i, t
    sums.power = 1
    fill(sums.part, window.size, splat(-INFINITY))
    fill(sums.factor, window.size, splat(0.0))
    for t in range(count):
        for i in range(window.size):
            spaces[t].weight[i] = spaces[t].measurement.part[i] + spaces[t].outcome.out.part[i]
            sums.part[i] = larger(spaces[t].weight[i], sums.part[i])
    for t in range(count):
        space = &spaces[t]
        for i in range(window.size):  # on real rows a power is 1, -1 or -1/2, so no log is needed
            factor, scale = space.outcome.out.factor[i], space.measurement.factor[i]
            if space.outcome.out.power < 0:
                scale *= factor * factor if space.outcome.out.power == -1 else factor
                factor = splat(1.0)
            space.weight[i] = quick_exp(space.weight[i] - sums.part[i]) * (factor / root(scale))
            sums.factor[i] += space.weight[i]
    if with_weights:
        for i in range(window.size):
            scale = masked(window, inverse(sums.factor[i]))
            for t in range(count):
                spaces[t].weight[i] *= scale
    return total_log(&sums, window.size)
