# Each cluster's likelihood, with its effects integrated out: in closed form for a normal outcome,
# and otherwise by adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994).

cdef vec integrate_outcomes(
    const Model* model, const Segment* batch, ClusterWork* w, bint with_nodes
) noexcept nogil:
    """After `read_rows`, the rest of the log likelihood. `with_nodes` leaves them for later use."""
    cdef const Quadrature* rule = &model.quadrature
    cdef Sizes s = w.sizes
    cdef vec total = splat(0.0)
    cdef Py_ssize_t j
    if rule.is_exact:
        total = integrate_normal(model, batch, w)
    else:
        find_modes(model, batch, w)
    if with_nodes or not rule.is_exact:
        find_axes(w, s.size if with_nodes else rule.spanned)
        for j in range(s.size * s.size * s.n if batch.mass != 1 else 0):
            w.axes[j] *= sqrt(batch.mass)
        move_rows(model, batch, w)
    if not rule.is_exact:
        weigh_nodes(rule, w)
        add_outcomes(model, batch, w)
        sum_nodes(rule, w, with_nodes)
    elif with_nodes:
        fill(w.nodes, rule.count * s.n, splat(1.0 / rule.count))
    for j in range(s.n):
        total += w.value[j]
    return total


cdef vec integrate_normal(const Model* model, const Segment* batch, ClusterWork* w) noexcept nogil:
    """One step from 0 reaches the mode."""
    cdef Sizes s = w.sizes
    cdef vec total
    cdef Py_ssize_t j
    fill(w.centre, s.size * s.n, splat(0.0))
    total = weigh_outcomes(model, batch, w)
    find_step(w)
    copy(w.centre, w.step, s.size * s.n)
    fill(w.spare, s.n, splat(1.0))
    over_determinant(s, w.spare, w.factor)
    for j in range(s.n):
        w.value[j] = 0.5 * w.value[j] + batch.mass * vlog(w.spare[j])
    return total


cdef void weigh_nodes(const Quadrature* rule, ClusterWork* w) noexcept nogil:
    """By the prior and the readings. `value` gets their log density at the centre."""
    cdef Sizes s = w.sizes
    cdef Py_ssize_t a, b, k, length = s.size * s.n
    cdef const double* t
    cdef vec* slope = w.step
    cdef vec* bent = w.spare
    cdef vec* entry = w.spare + length
    copy(slope, w.pull, length)
    add_applied(s, slope, -1.0, w.precision, w.centre)
    fill(bent, length, splat(0.0))
    add_multiple(bent, 0.5, slope, length)
    add_multiple(bent, 0.5, w.pull, length)
    set_inner(s, w.value, bent, w.centre)
    for k in range(rule.count):
        fill(w.nodes + k * s.n, s.n, splat(rule.log_weights[k]))
    for a in range(rule.spanned):
        set_inner(s, entry, slope, w.axes + a * length)
        for k in range(rule.count):
            add_multiple(w.nodes + k * s.n, rule.nodes[k * rule.spanned + a], entry, s.n)
        fill(bent, length, splat(0.0))
        add_applied(s, bent, 1.0, w.precision, w.axes + a * length)
        for b in range(a + 1):
            set_inner(s, entry, bent, w.axes + b * length)
            for k in range(rule.count):
                t = rule.nodes + k * rule.spanned
                add_multiple(w.nodes + k * s.n, -t[a] * t[b] * (0.5 if a == b else 1), entry, s.n)


cdef void call_at_effects(const ClusterWork* w, const Walk* walk, Py_ssize_t k) noexcept nogil:
    """The family, at each node in turn. What it works out of the rows alone, it does once."""
    cdef const Quadrature* rule = &walk.at.model.quadrature
    cdef Workspace* space = walk.at.model.spaces
    cdef Block* block = &space.outcome
    cdef Window window = walk.window
    cdef const vec* mu = row_run(w, walk, 0)
    cdef const vec* loading
    cdef double t
    cdef Py_ssize_t a, i
    for a in range(rule.spanned):
        t, loading = rule.nodes[k * rule.spanned + a], loadings_on(w, walk, a)
        for i in range(window.size):
            block.mu[i] = mu[i] + t * loading[i]
        mu = block.mu
    if k:
        block.like, window.start = block, 1
    else:
        copy(block.s2, row_run(w, walk, 1), window.size)
    call_family(&walk.at, space, window)
    block.like = NULL


cdef void add_outcomes(const Model* given, const Segment* batch, ClusterWork* w) noexcept nogil:
    cdef Model model = given[0]
    cdef Walk walk = start_walk()
    cdef Py_ssize_t k
    model.differentiate = False
    while step_on(&model, batch, &walk):
        for k in range(model.quadrature.count if walk.at.segment.family else 0):
            call_at_effects(w, &walk, k)
            add_up_logs(&walk, &model.spaces.outcome.out, w.nodes + k * w.sizes.n)


cdef void sum_nodes(const Quadrature* rule, ClusterWork* w, bint with_shares) noexcept nogil:
    cdef Py_ssize_t j, k, n = w.sizes.n
    cdef vec* top = w.spare
    cdef vec* total = w.spare + n
    cdef vec* node
    copy(top, w.nodes, n)
    for k in range(1, rule.count):
        for j in range(n):
            top[j] = larger(w.nodes[k * n + j], top[j])
    fill(total, n, splat(0.0))
    for k in range(rule.count):
        node = w.nodes + k * n
        for j in range(n):
            node[j] = quick_exp(node[j] - top[j])
            total[j] += node[j]
    if with_shares:
        for j in range(n):
            w.weight[j] = inverse(total[j])
        for k in range(rule.count):
            set_product(w.nodes + k * n, w.nodes + k * n, w.weight, n)
    over_determinant(w.sizes, total, w.factor)
    for j in range(n):
        w.value[j] += top[j] + vlog(total[j])


cdef vec clusters_value(const Model* model, const Segment* batch) noexcept nogil:
    cdef ClusterWork w = work_for(model, batch)
    cdef vec readings = read_rows(model, batch, &w, 0)
    return readings + integrate_outcomes(model, batch, &w, False)
