# The general way through a segment: condition on each row in turn, and sum over its terms.
# Cross-products take it too, as the few rows of their triangular factor.

cdef enum Purpose:
    FORWARD
    BACKWARD
    EXPOSED  # forward, keeping how a row moves with the latents' means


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
    set_predictors(&at)
    condition_rows(at, space, BACKWARD if backward else FORWARD)
    if backward:
        add_seeds(&at)
    visit_prevalence(at, space, backward)


cdef void condition_rows(Place at, Workspace* space, Purpose purpose) noexcept nogil:
    """The same loop, compiled once more for each of the commonest sizes."""
    cdef Py_ssize_t m = at.segment.readings, q = at.model.latents
    cdef vec[64] work
    if m == 0 and q == 0:
        visit_sized(at, carve_row(work, 0, 0), space, purpose)
    elif m == 0 and q == 1:
        visit_sized(at, carve_row(work, 0, 1), space, purpose)
    elif m == 1 and q == 1:
        visit_sized(at, carve_row(work, 1, 1), space, purpose)
    elif m == 2 and q == 1:
        visit_sized(at, carve_row(work, 2, 1), space, purpose)
    elif m == 2 and q == 2:
        visit_sized(at, carve_row(work, 2, 2), space, purpose)
    elif m == 3 and q == 1:
        visit_sized(at, carve_row(work, 3, 1), space, purpose)
    elif m == 3 and q == 2:
        visit_sized(at, carve_row(work, 3, 2), space, purpose)
    else:
        visit_sized(at, carve_row(at.model.row_work, m, q), space, purpose)


cdef inline void visit_sized(Place at, Row row, Workspace* space, Purpose purpose) noexcept nogil:
    # Local copies tell the compiler that no store below can change them.
    cdef Model model = at.model[0]
    cdef Segment segment = at.segment[0]
    cdef Term term = at.term[0]
    at.model, at.segment, at.term = &model, &segment, &term
    cdef Block* block = &space.outcome
    cdef vec log_weight = model.value[term.log_weight], weight
    cdef vec g1 = splat(0.0), h = splat(0.0)
    cdef Py_ssize_t i
    space.measurement.power = -0.5 * segment.mass
    if purpose == FORWARD:
        for i in range(at.size):
            keep_conditioned(&at, &row, space, log_weight, i)
        return
    if purpose == EXPOSED:
        for i in range(at.size):
            keep_conditioned(&at, &row, space, log_weight, i)
            expose(&at, &row, i)
        return
    for i in range(at.size):
        condition(&at, &row, i)
        weight = space.weight[i]
        if segment.family:
            g1, h = block.g1[i], block.g2[i]
        add_scores(&at, &row, i, weight, g1, h)
        model.adjoint[term.log_weight] += weight


cdef inline void keep_conditioned(
    const Place* at, Row* row, Workspace* space, vec log_weight, Py_ssize_t i
) noexcept nogil:
    condition(at, row, i)
    space.outcome.mu[i], space.outcome.s2[i] = row.mu, row.s2
    space.measurement.part[i] = log_weight - 0.5 * row.distance
    space.measurement.factor[i] = row.determinant


cdef void visit_prevalence(Place at, Workspace* space, bint backward) noexcept nogil:
    """A term's weight has a factor: the multinomial-logit chance of its level.

    Going backward it is linear in `space.weight`. Either way it overwrites the model's seeds.
    """
    cdef const Model* model = at.model
    cdef Py_ssize_t k, p = model.columns, later = model.levels - 1
    cdef Py_ssize_t own = at.term.level - 1, first = model.prevalence
    if at.term.level < 0:
        return
    for k in range(later):
        predict(model.value + first + k * p, p, at.rows, at.size, model.seeds + k * BLOCK)
    if later == 1:  # compiled once more, without the loops over levels
        visit_levels(model.seeds, 1, own, at.size, space, backward)
    else:
        visit_levels(model.seeds, later, own, at.size, space, backward)
    for k in range(later if backward else 0):
        gather(model.seeds + k * BLOCK, p, at.rows, at.size, model.adjoint + first + k * p)


cdef inline void visit_levels(
    vec* eta, Py_ssize_t later, Py_ssize_t own, Py_ssize_t size, Workspace* space, bint backward
) noexcept nogil:
    """`eta` has a block of log odds for each later level. `own` is the term's; -1 is the first.

    The odds are summed relative to the largest so far, which takes one exp for each later level.
    """
    cdef vec* shrink = eta + later * BLOCK
    cdef vec top, total, ratio, scale, others
    cdef bits is_lower
    cdef Py_ssize_t i, k, n
    if not backward:
        for i in range(size):
            top, total = splat(0.0), splat(1.0)
            for k in range(later):
                n = k * BLOCK + i
                ratio = quick_exp(-magnitude(eta[n] - top))
                total = choose(below(eta[n], top), total + ratio, total * ratio + 1.0)
                top = larger(top, eta[n])
            space.measurement.part[i] += eta[own * BLOCK + i] - top if own >= 0 else -top
            space.measurement.factor[i] *= total * total  # the factors' power is -1/2
        return
    for i in range(size):
        top, total = splat(0.0), splat(1.0)
        for k in range(later):
            n = k * BLOCK + i
            ratio, is_lower = vexp(-magnitude(eta[n] - top)), below(eta[n], top)
            top = larger(top, eta[n])
            eta[n] = choose(is_lower, ratio, splat(1.0))
            shrink[n] = choose(is_lower, splat(1.0), ratio)
            total = total * shrink[n] + eta[n]
        scale, others = inverse(total), splat(0.0)
        for k in range(later - 1, -1, -1):
            n = k * BLOCK + i
            ratio = eta[n] * scale  # the level's chance
            scale *= shrink[n]
            eta[n] = -space.weight[i] * ratio
            if k != own:
                others += ratio
        if own >= 0:  # `scale` is now the first level's chance
            eta[own * BLOCK + i] = space.weight[i] * (others + scale)


cdef vec sum_over_terms(
    Workspace* spaces, Py_ssize_t count, Window window, bint with_weights
) noexcept nogil:
    """The log of each row's sum, added over rows. The outcome's part joins the measurement's."""
    cdef Logs sums
    cdef Workspace* space
    cdef vec scale
    cdef Py_ssize_t i, t
    sums.power = 1
    fill(sums.part, window.size, splat(-INFINITY))
    fill(sums.factor, window.size, splat(0.0))
    for t in range(count):
        space = &spaces[t]
        if space.outcome.out.power:
            for i in range(window.size):
                space.measurement.part[i] += space.outcome.out.part[i]
        for i in range(window.size):
            sums.part[i] = larger(space.measurement.part[i], sums.part[i])
    for t in range(count):
        space = &spaces[t]
        if space.measurement.power:
            add_term(space, &sums, window.size, True, space.outcome.out.power)
        elif space.outcome.out.power == 0:  # nodes are many, so each case is compiled apart
            add_term(space, &sums, window.size, False, 0)
        elif space.outcome.out.power == 1:
            add_term(space, &sums, window.size, False, 1)
        elif space.outcome.out.power == -1:
            add_term(space, &sums, window.size, False, -1)
        else:
            add_term(space, &sums, window.size, False, -0.5)
    if with_weights:
        for i in range(window.size):
            scale = masked(window, inverse(sums.factor[i]))
            for t in range(count):
                spaces[t].weight[i] *= scale
    return total_log(&sums, window.size)


cdef inline void add_term(
    Workspace* space, Logs* sums, Py_ssize_t size, bint has_scale, double power
) noexcept nogil:
    """On real rows a power is 1, -1 or -1/2, so no log is needed. With 0 there is no outcome."""
    cdef vec weight, factor, scale
    cdef Py_ssize_t i
    for i in range(size):
        weight = quick_exp(space.measurement.part[i] - sums.part[i])
        factor = space.outcome.out.factor[i] if power else splat(1.0)
        if has_scale:
            scale = space.measurement.factor[i]
            if power < 0:
                scale *= factor * factor if power == -1 else factor
                factor = splat(1.0)
            weight *= factor / root(scale)
        elif power == 1:
            weight *= factor
        elif power:
            weight /= factor if power == -1 else root(factor)
        space.weight[i] = weight
        sums.factor[i] += weight
