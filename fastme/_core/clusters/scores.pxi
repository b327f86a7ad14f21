# The gradient of a cluster's integral is the posterior mean of the gradient given its effects.
#
# A row's is quadratic in them through its readings, and linear in g1 and in g1 times them. So it
# needs only moments, which the corners of a simplex have too: there, the rows are ordinary rows.

cdef void find_moments(const Quadrature* rule, ClusterWork* w) noexcept nogil:
    """Of t. On an axis that moves no eta it is N(0, 1)."""
    cdef Sizes s = w.sizes
    cdef const double* t
    cdef Py_ssize_t a, b, k
    fill(w.mean, s.size * s.n, splat(0.0))
    fill(w.covariance, s.size * s.size * s.n, splat(0.0))
    for a in range(s.size):
        fill(w.covariance + lower(s, a, a), s.n, splat(1e-12 if a < rule.spanned else 1.0))
    for k in range(rule.count):
        t = rule.nodes + k * rule.spanned
        for a in range(rule.spanned):
            add_multiple(w.mean + a * s.n, t[a], w.nodes + k * s.n, s.n)
            for b in range(a + 1):
                add_multiple(w.covariance + lower(s, a, b), t[a] * t[b], w.nodes + k * s.n, s.n)
    for a in range(rule.spanned):
        if is_single(rule, a):
            fill(w.covariance + lower(s, a, a), s.n, splat(1.0))
        for b in range(a + 1):
            add_product(
                w.covariance + lower(s, a, b), -1.0, w.mean + a * s.n, w.mean + b * s.n, s.n
            )
    copy(w.spread, w.covariance, s.size * s.size * s.n)
    factorise(s, w.spread)


cdef inline bint is_single(const Quadrature* rule, Py_ssize_t axis) noexcept nogil:
    """Whether it has one node. A product rule starts with the lowest node of every axis."""
    return not rule.is_exact and rule.nodes[axis] == 0


cdef void set_effects(ClusterWork* w, vec* lean, vec* out) noexcept nogil:
    """Those at the standardised point in `lean`, which becomes its weights in a regression on t."""
    cdef Sizes s = w.sizes
    cdef Py_ssize_t a, k, length = s.size * s.n
    solve_upper(s, w.spread, lean)
    copy(w.spare, w.mean, length)
    add_applied(s, w.spare, 1.0, w.covariance, lean)
    copy(out, w.centre, length)
    for a in range(s.size):
        for k in range(s.size):
            add_product(out + k * s.n, 1.0, w.spare + a * s.n, w.axes + a * length + k * s.n, s.n)


cdef void average_scores(const ClusterWork* w, const Walk* walk) noexcept nogil:
    """To `moments`: a row's mean derivatives in mu and s2, and the first's covariance with t."""
    cdef const Model* model = walk.at.model
    cdef const Quadrature* rule = &model.quadrature
    cdef Workspace* space = model.spaces
    cdef Block* block = &space.outcome
    cdef vec* with_t = w.moments + 2 * BLOCK
    cdef Py_ssize_t a, k, size = walk.window.size
    for k in range(rule.count):
        call_at_effects(w, walk, k)
        spread_out(walk, w.nodes + k * w.sizes.n, space.weight)
        space.weight[0] = masked(walk.window, space.weight[0])
        add_own_scores(model, walk.at.segment, space)
        weigh_scores(space, walk.window)
        add_multiple(w.moments, 1.0, block.g1, size)
        add_multiple(w.moments + BLOCK, 1.0, block.g2, size)
        for a in range(rule.spanned):
            add_multiple(with_t + a * BLOCK, rule.nodes[k * rule.spanned + a], block.g1, size)
    for a in range(rule.spanned):
        spread_out(walk, w.mean + a * w.sizes.n, space.weight)
        add_product(with_t + a * BLOCK, -1.0, w.moments, space.weight, size)


cdef void add_row_scores(const ClusterWork* w, const Walk* walk) noexcept nogil:
    cdef const Model* model = walk.at.model
    cdef Workspace* space = model.spaces
    cdef Block* block = &space.outcome
    cdef Sizes s = w.sizes
    cdef vec[BLOCK] lean
    cdef Py_ssize_t a, k, corner, first, size = walk.window.size
    cdef double share = 1.0 / (s.size + 1)
    set_member_predictors(&walk.at)
    for k in range(1 + model.latents):
        copy(w.unshifted + k * BLOCK, model.predictors + k * BLOCK, size)
    for k in range(predictor_count(model)):
        fill(w.seeds + k * BLOCK, size, splat(0.0))
    fill(space.weight, size, masked(walk.window, splat(share)))
    set_product(block.g2, w.moments + BLOCK, space.weight, size)
    for corner in range(s.size + 1):
        first = corner * s.size * s.n
        set_product(block.g1, w.moments, space.weight, size)
        for a in range(model.quadrature.spanned):
            spread_out(walk, w.leans + first + a * s.n, lean)
            add_product(block.g1, share, lean, w.moments + (2 + a) * BLOCK, size)
        for a in range(s.size):
            spread_out(walk, w.corners + first + a * s.n, w.effects + a * BLOCK)
        for k in range(1 + model.latents):
            copy(model.predictors + k * BLOCK, w.unshifted + k * BLOCK, size)
        shift_predictors(&walk.at, w.effects)
        condition_rows(walk.at, space, BACKWARD)
        add_loading_scores(&walk.at, w.effects)
        for k in range(predictor_count(model)):
            add_multiple(w.seeds + k * BLOCK, 1.0, model.seeds + k * BLOCK, size)
    for k in range(predictor_count(model)):
        copy(model.seeds + k * BLOCK, w.seeds + k * BLOCK, size)
    visit_levels_of_others(&walk.at, True)
    add_seeds(&walk.at)


cdef vec clusters_gradient(const Model* model, const Segment* batch) noexcept nogil:
    cdef ClusterWork w = work_for(model, batch)
    cdef Walk walk = start_walk()
    cdef Sizes s = w.sizes
    cdef vec total = read_rows(model, batch, &w, 0)
    cdef Py_ssize_t k, first
    total += integrate_outcomes(model, batch, &w, True)
    find_moments(&model.quadrature, &w)
    for k in range((s.size + 1) * s.size):
        fill(w.leans + k * s.n, s.n, splat(model.quadrature.simplex[k]))
    for k in range(s.size + 1):
        first = k * s.size * s.n
        set_effects(&w, w.leans + first, w.corners + first)
    while step_on(model, batch, &walk):
        for k in range(2 + s.size):
            fill(w.moments + k * BLOCK, walk.window.size, splat(0.0))
        if walk.at.segment.family:
            average_scores(&w, &walk)
        add_row_scores(&w, &walk)
    return total
