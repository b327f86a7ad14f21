# Where a cluster's nodes go: around the mode of its effects, along axes on which they are about
# N(0, I). The first axes are those that move eta, so that the others need no nodes.

cdef enum:
    MOST_NEWTON_STEPS = 40


cdef double CLOSE_ENOUGH = 0.3  # the square of a last step, in the effects' sds


cdef vec read_rows(
    const Model* model, const Segment* batch, ClusterWork* w, Py_ssize_t first_member
) noexcept nogil:
    """Condition each row on its readings, at effects of 0, and return their log density."""
    cdef Workspace* space = model.spaces
    cdef Walk walk = start_walk()
    cdef Sizes s = w.sizes
    cdef vec total = splat(0.0)
    cdef Py_ssize_t a
    walk.member = first_member
    fill(w.level, s.n, splat(0.0))
    fill(w.pull, s.size * s.n, splat(0.0))
    fill(w.precision, s.size * s.size * s.n, splat(0.0))
    for a in range(s.size):
        fill(w.precision + lower(s, a, a), s.n, splat(1.0))
    while step_on(model, batch, &walk):
        set_member_predictors(&walk.at)
        condition_rows(walk.at, space, EXPOSED)
        if walk.at.segment.family:
            keep_rows(w, &walk, &space.outcome)
        if walk.at.segment.readings:
            add_readings(w, &walk)
            total += block_log(&walk, &space.measurement, w.level)
    return total


cdef vec block_log(const Walk* walk, const Logs* logs, vec* stack) noexcept nogil:
    """The sum over the rows; or if each cluster's value is wanted, that goes to the stack."""
    if walk.at.model.apart:
        add_up_logs(walk, logs, stack)
    return masked(walk.window, total_log(logs, walk.window.size))


cdef void keep_rows(ClusterWork* w, const Walk* walk, const Block* block) noexcept nogil:
    """An effect on a latent moves eta by as much as the row's readings leave unexplained."""
    cdef const Model* model = walk.at.model
    cdef const Membership* membership = &walk.at.segment.membership
    cdef const Loading* entry
    cdef vec[BLOCK] loading
    cdef Py_ssize_t a, e, size = walk.window.size
    copy(row_run(w, walk, 0), block.mu, size)
    copy(row_run(w, walk, 1), block.s2, size)
    for a in range(w.sizes.size):
        fill(loadings_on(w, walk, a), size, splat(0.0))
    for e in range(membership.loading_count):
        entry = &membership.loadings[e]
        set_loading(&walk.at, entry, loading)
        if entry.predictor:
            set_product(loading, loading, unexplained_of(model, entry.predictor - 1), size)
        add_multiple(loadings_on(w, walk, entry.axis), 1.0, loading, size)


cdef void add_readings(ClusterWork* w, const Walk* walk) noexcept nogil:
    cdef const Model* model = walk.at.model
    cdef const Membership* membership = &walk.at.segment.membership
    cdef const Loading* entry
    cdef const Loading* other
    cdef const vec* precision
    cdef vec[BLOCK] loading, both
    cdef Py_ssize_t e, f
    for e in range(membership.loading_count):
        entry = &membership.loadings[e]
        if not entry.predictor:
            continue
        set_loading(&walk.at, entry, loading)
        add_up_products(
            walk, loading, evidence_of(model, entry.predictor - 1), w.pull + entry.axis * w.sizes.n
        )
        for f in range(membership.loading_count):
            other = &membership.loadings[f]
            if other.predictor and other.axis <= entry.axis:
                precision = precision_of(model, entry.predictor - 1, other.predictor - 1)
                set_loading(&walk.at, other, both)
                set_product(both, both, loading, walk.window.size)
                add_up_products(
                    walk, both, precision, w.precision + lower(w.sizes, entry.axis, other.axis)
                )


cdef void centre_on_readings(ClusterWork* w) noexcept nogil:
    cdef Sizes s = w.sizes
    copy(w.factor, w.precision, s.size * s.size * s.n)
    copy(w.centre, w.pull, s.size * s.n)
    factorise(s, w.factor)
    solve_lower(s, w.factor, w.centre)
    solve_upper(s, w.factor, w.centre)


cdef void set_at_centre(const ClusterWork* w, const Walk* walk, vec* mu) noexcept nogil:
    cdef vec[BLOCK] effect
    cdef Py_ssize_t a
    for a in range(w.sizes.size):
        spread_out(walk, w.centre + a * w.sizes.n, effect)
        add_product(mu, 1.0, effect, loadings_on(w, walk, a), walk.window.size)


cdef vec weigh_outcomes(const Model* given, const Segment* batch, ClusterWork* w) noexcept nogil:
    """Their slope at the centre goes to `step`. If they are normal, return their log density."""
    cdef Model model = given[0]
    cdef Block* block = &model.spaces.outcome
    cdef Walk walk = start_walk()
    cdef Sizes s = w.sizes
    cdef vec[BLOCK] weight, weighted
    cdef vec total = splat(0.0)
    cdef Py_ssize_t a, b
    model.differentiate = True
    fill(w.weight, s.n, splat(0.0))
    fill(w.step, s.size * s.n, splat(0.0))
    fill(w.information, s.size * s.size * s.n, splat(0.0))
    while step_on(&model, batch, &walk):
        if not walk.at.segment.family:
            continue
        copy(block.mu, row_run(w, &walk, 0), walk.window.size)
        copy(block.s2, row_run(w, &walk, 1), walk.window.size)
        if not model.quadrature.is_exact:
            set_at_centre(w, &walk, block.mu)
        call_family(&walk.at, model.spaces, walk.window)
        set_information(&walk.at, model.spaces, weight)
        if model.quadrature.is_exact:
            total += block_log(&walk, &block.out, w.level)
        else:
            add_up(&walk, weight, w.weight)
        for a in range(s.size):
            add_up_products(&walk, block.g1, loadings_on(w, &walk, a), w.step + a * s.n)
            set_product(weighted, weight, loadings_on(w, &walk, a), walk.window.size)
            for b in range(a + 1):
                add_up_products(
                    &walk, weighted, loadings_on(w, &walk, b), w.information + lower(s, a, b)
                )
    return total


cdef inline void set_information(const Place* at, const Workspace* space, vec* out) noexcept nogil:
    """Minus the second derivative in mu, of one real row."""
    cdef const Marginal* link = &space.marginal
    cdef Py_ssize_t i
    if is_averaged(at.segment):
        for i in range(at.size):
            out[i] = at_least(-link.bend[i] * link.by_mu[i] * link.by_mu[i], 0.0)
    else:
        for i in range(at.size):
            out[i] = at_least(space.outcome.g2[i] * (-1 / at.segment.mass), 0.0)


cdef void find_step(ClusterWork* w) noexcept nogil:
    """Newton's, from the outcomes' slope in `step`. Its square, in sds, goes to `value`."""
    cdef Sizes s = w.sizes
    cdef Py_ssize_t a, b
    for a in range(s.size):
        for b in range(a + 1):
            copy(w.factor + lower(s, a, b), w.precision + lower(s, a, b), s.n)
            add_multiple(w.factor + lower(s, a, b), 1.0, w.information + lower(s, a, b), s.n)
    add_multiple(w.step, 1.0, w.pull, s.size * s.n)
    add_applied(s, w.step, -1.0, w.precision, w.centre)
    factorise(s, w.factor)
    solve_lower(s, w.factor, w.step)
    set_inner(s, w.value, w.step, w.step)
    solve_upper(s, w.factor, w.step)


cdef void find_modes(const Model* model, const Segment* batch, ClusterWork* w) noexcept nogil:
    """No step moves eta by more than about 2, over which a family's curvature changes."""
    cdef Sizes s = w.sizes
    cdef vec* moved = w.spare + s.size * s.n
    cdef vec longest
    cdef Py_ssize_t a, j
    cdef int _
    centre_on_readings(w)
    for _ in range(MOST_NEWTON_STEPS):
        weigh_outcomes(model, batch, w)
        find_step(w)
        fill(w.spare, s.size * s.n, splat(0.0))
        add_applied(s, w.spare, 0.25, w.information, w.step)
        set_inner(s, moved, w.spare, w.step)
        longest = splat(0.0)
        for j in range(s.n):
            moved[j] = root((w.weight[j] + 1e-100) / (w.weight[j] + moved[j] + 1e-100))
            longest = larger(w.value[j], longest)
        for a in range(s.size):
            add_product(w.centre + a * s.n, 1.0, w.step + a * s.n, moved, s.n)
        if not lane_max(longest) > CLOSE_ENOUGH:
            break


cdef void find_axes(ClusterWork* w, Py_ssize_t count) noexcept nogil:
    """The first few, by Gram-Schmidt on the columns of the information, which span the loadings."""
    cdef Sizes s = w.sizes
    cdef Py_ssize_t a, b, k, j, length = s.size * s.n
    cdef vec* axis
    cdef int _
    for a in range(count):
        axis = w.axes + a * length
        fill(w.spare, s.n, splat(1e-100))
        for k in range(s.size):
            copy(axis + k * s.n, w.information + lower(s, a, k), s.n)
            add_multiple(w.spare, 1e-12, w.information + lower(s, k, k), s.n)
        add_multiple(axis + a * s.n, 1.0, w.spare, s.n)  # so that no column adds nothing
        solve_lower(s, w.factor, axis)
        for _ in range(2):  # once leaves rounding error in the span
            for b in range(a):
                set_inner(s, w.spare, axis, w.axes + b * length)
                for k in range(s.size):
                    add_product(axis + k * s.n, -1.0, w.spare, w.axes + b * length + k * s.n, s.n)
        set_inner(s, w.spare, axis, axis)
        for j in range(s.n):
            w.spare[j] = inverse(root(w.spare[j]))
        for k in range(s.size):
            set_product(axis + k * s.n, axis + k * s.n, w.spare, s.n)
    for a in range(count):
        solve_upper(s, w.factor, w.axes + a * length)


cdef void move_rows(const Model* model, const Segment* batch, ClusterWork* w) noexcept nogil:
    """From here on a row's mu is at the centre, and its loadings are on the spanned axes."""
    cdef Walk walk = start_walk()
    cdef Sizes s = w.sizes
    cdef vec[BLOCK] entry
    cdef Py_ssize_t a, k, size
    while step_on(model, batch, &walk):
        if not walk.at.segment.family:
            continue
        size = walk.window.size
        set_at_centre(w, &walk, row_run(w, &walk, 0))
        for a in range(model.quadrature.spanned):
            fill(w.effects + a * BLOCK, size, splat(0.0))
            for k in range(s.size):
                spread_out(&walk, w.axes + (a * s.size + k) * s.n, entry)
                add_product(w.effects + a * BLOCK, 1.0, entry, loadings_on(w, &walk, k), size)
        for a in range(model.quadrature.spanned):
            copy(loadings_on(w, &walk, a), w.effects + a * BLOCK, size)
