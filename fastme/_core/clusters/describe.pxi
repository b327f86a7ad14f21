# Each cluster's results at a batch of points, in the order of likelihood.cluster_layout.Integrated.

cdef inline void store_stack(
    const vec* stack, Py_ssize_t entries, Fields out, Py_ssize_t field, Py_ssize_t first
) noexcept nogil:
    cdef Py_ssize_t k, j, n = out.shape[2]
    for k in range(entries):
        for j in range(n):
            store_first(&out[field + k, 0, j, first], stack[k * n + j], out.shape[3] - first)


cdef void describe_clusters(
    const Model* model, const Segment* batch, Fields out, Py_ssize_t first
) noexcept nogil:
    cdef ClusterWork w = work_for(model, batch)
    cdef Sizes s = w.sizes
    cdef Py_ssize_t a, j
    read_rows(model, batch, &w, 0)
    centre_on_readings(&w)
    set_inner(s, w.value, w.centre, w.pull)
    fill(w.spare, s.n, splat(1.0))
    over_determinant(s, w.spare, w.factor)
    for j in range(s.n):
        w.value[j] = w.level[j] + 0.5 * w.value[j] + vlog(w.spare[j])
    store_stack(w.value, 1, out, 0, first)

    integrate_outcomes(model, batch, &w, True)
    add_multiple(w.value, 1.0, w.level, s.n)
    store_stack(w.value, 1, out, 1, first)

    find_moments(&model.quadrature, &w)
    set_skewness(&model.quadrature, &w)
    store_stack(w.value, 1, out, 2, first)
    for a in range(s.size + 1):  # the mean, and then one sd from it along each axis
        fill(w.leans, s.size * s.n, splat(0.0))
        if a:
            fill(w.leans + (a - 1) * s.n, s.n, splat(1.0))
        set_effects(&w, w.leans, w.corners)
        store_stack(w.corners, s.size, out, 3 + a * s.size, first)


cdef void set_skewness(const Quadrature* rule, ClusterWork* w) noexcept nogil:
    """Along the first axis, in `value`."""
    cdef Py_ssize_t j, k, n = w.sizes.n
    cdef vec z
    fill(w.value, n, splat(0.0))
    for k in range(0 if rule.is_exact else rule.count):
        for j in range(n):
            z = (rule.nodes[k * rule.spanned] - w.mean[j]) * w.spread[j]
            w.value[j] += w.nodes[k * n + j] * z * z * z


register_kind("clusters", Kind(clusters_value, clusters_gradient, describe_clusters, False))
