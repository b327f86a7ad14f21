# Rows with several terms, whose outcome is known by its mean alone. The terms are weighed by the
# measurements, and the family is called once, at the mean over them.

cdef vec pooled_segment(const Model* model, const Segment* segment) noexcept nogil:
    cdef Window window = Window(0, 0, 0)
    cdef vec total = splat(0.0)
    cdef Place at
    cdef Py_ssize_t t
    while advance(model, segment, &window):
        at = visit_terms(model, segment, window)
        total += pooled_value(&at, segment.term_count, window)
        for t in range(segment.term_count if model.differentiate else 0):
            share_scores(segment, model.spaces + segment.fan, &model.spaces[t], window)
            visit_rows(place_of(model, segment, t, window), &model.spaces[t], True)
    return total


cdef Place visit_terms(const Model* model, const Segment* segment, Window window) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(segment.term_count):
        visit_rows(place_of(model, segment, t, window), &model.spaces[t], False)
    return place_of(model, segment, 0, window)


cdef vec pooled_value(const Place* at, Py_ssize_t count, Window window) noexcept nogil:
    """The block's log likelihood, from that many workspaces. It adds the family's own scores."""
    cdef Workspace* pool = at.model.spaces + at.segment.fan
    cdef vec value = pool_terms(at, count, window)
    if at.model.differentiate:
        fill(pool.weight, window.size, masked(window, splat(1.0)))
        add_own_scores(at.model, at.segment, pool)
    return masked(window, value + total_log(&pool.outcome.out, window.size))


cdef vec pool_terms(const Place* at, Py_ssize_t count, Window window) noexcept nogil:
    """Leave the outcome's likelihood in the workspace after the terms'. Return the measurements'.

    The pool's marginal keeps the mean in `mu`, and the derivative of nu in it in `by_mu`.
    """
    cdef const Model* model = at.model
    cdef const Segment* segment = at.segment
    cdef Workspace* pool = model.spaces + segment.fan
    cdef Workspace* space
    cdef vec* mean = pool.marginal.mu
    cdef vec value, slope, gap
    cdef Py_ssize_t i, t
    for t in range(count if is_averaged(segment) else 0):
        average(at, &model.spaces[t], window)
    value = weigh_terms(model.spaces, count, window)
    fill(mean, window.size, splat(0.0))
    fill(pool.outcome.s2, window.size, splat(0.0))
    for t in range(count):
        space = &model.spaces[t]
        for i in range(window.size):
            mean[i] += space.weight[i] * mean_of(segment, space.outcome.mu[i], &slope)
            pool.outcome.s2[i] += space.weight[i] * space.outcome.s2[i]
    for t in range(count if segment.link.with_spread else 0):
        space = &model.spaces[t]
        for i in range(window.size):
            gap = space.outcome.mu[i] - mean[i]
            pool.outcome.s2[i] += space.weight[i] * gap * gap
    for i in range(window.size):
        pool.outcome.mu[i] = segment.link.forward(mean + i)
        if model.differentiate:
            segment.link.inverse(pool.outcome.mu[i], &slope)
            pool.marginal.by_mu[i] = inverse(slope)
    set_up(at, &pool.outcome, window)
    pool.outcome.exact |= is_averaged(segment)
    segment.family(&pool.outcome)
    return value


cdef inline vec mean_of(const Segment* segment, vec nu, vec* slope) noexcept nogil:
    """The link's inverse. A call would cost more than the identity itself."""
    return segment.link.inverse(nu, slope) if segment.link.average else same_mean(nu, slope)


cdef vec weigh_terms(Workspace* spaces, Py_ssize_t count, Window window) noexcept nogil:
    """As if the outcome said nothing. Lanes past the last row keep their weights."""
    cdef Py_ssize_t t
    for t in range(count):
        spaces[t].outcome.out.power = 0
    return sum_over_terms(spaces, count, Window(window.start, window.size, LANES), True)


cdef void share_scores(
    const Segment* segment, const Workspace* pool, Workspace* space, Window window
) noexcept nogil:
    """A term moves the outcome's likelihood through its weight, as well as its mu and s2."""
    cdef const Block* whole = &pool.outcome
    cdef Block* block = &space.outcome
    cdef vec by_mean, by_s2 = splat(0.0), gap, slope, weight, spread
    cdef Py_ssize_t i
    for i in range(window.size):
        by_mean, weight = whole.g1[i] * pool.marginal.by_mu[i], masked(window, space.weight[i])
        if segment.link.average == NULL:
            by_s2 = 0.5 * (whole.g2[i] + whole.g1[i] * whole.g1[i])
        gap = mean_of(segment, block.mu[i], &slope) - pool.marginal.mu[i]
        spread = gap if segment.link.with_spread else splat(0.0)
        space.weight[i] = weight * (
            1.0 + by_mean * gap + by_s2 * (block.s2[i] + spread * spread - whole.s2[i])
        )
        block.g1[i], block.g2[i] = weight * (by_mean * slope + 2.0 * by_s2 * spread), weight * by_s2
        if is_averaged(segment):
            block.g2[i] = block.g1[i] * space.marginal.by_s2[i]
            block.g1[i] *= space.marginal.by_mu[i]


cdef void describe_pooled(
    const Model* model, const Segment* segment, Fields out, Py_ssize_t first
) noexcept nogil:
    cdef Window window = Window(0, 0, 0)
    cdef Place at
    while advance(model, segment, &window):
        at = visit_terms(model, segment, window)
        describe_pool(&at, out, window, first)


cdef void describe_pool(
    const Place* at, Fields out, Window window, Py_ssize_t first
) noexcept nogil:
    """Every term gets the pool's log likelihood. There are no moments."""
    cdef Workspace* spaces = at.model.spaces
    cdef Py_ssize_t t, fan = at.segment.fan
    pool_terms(at, fan, window)
    for t in range(fan):
        if is_averaged(at.segment):
            memcpy(spaces[t].outcome.mu, spaces[t].marginal.mu, window.size * sizeof(vec))
        store_fields(&spaces[t], &spaces[fan].outcome.out, out, t, window, first)


register_kind("pooled", Kind(pooled_segment, pooled_segment, describe_pooled, False))
