# Counts and times with one merged effect. A row's likelihood is exp(k eta - n exp(eta)), so a whole
# cluster is one such row, with the sum of k, and the sum of n exp(mu) for its n.

cdef double NO_RATE = -600  # an eta at which a family gives only what doesn't depend on the rate


cdef vec rate_clusters(const Model* model, const Segment* batch) noexcept nogil:
    if model.rows_in_lanes:
        return clusters_value(model, batch)
    cdef ClusterWork w = work_for(model, batch)
    cdef Block* block = &model.spaces.outcome
    cdef Integrand* f = &block.integrand
    cdef Walk walk = start_walk()
    cdef vec total = read_one_effect(model, batch, &w)
    cdef const vec* mu
    cdef Py_ssize_t i, start = 0, n = w.sizes.n
    fill(w.weight, n, splat(0.0))
    fill(w.value, n, splat(0.0))
    while step_on(model, batch, &walk) and walk.member == 0:
        fill(block.mu, walk.window.size, splat(NO_RATE))
        call_family(&walk.at, model.spaces, walk.window)
        total += total_log(&block.out, block.size)
        mu = row_run(&w, &walk, 0)
        for i in range(block.size):
            total += f.k[i] * (mu[i] - NO_RATE)
            f.n[i] *= vexp(mu[i])
        add_up(&walk, f.k, w.weight)
        add_up(&walk, f.n, w.value)
    block.exact, block.shared, block.fresh = False, False, True
    while start < n:
        block.size = min(n - start, BLOCK)
        fill(block.mu, block.size, splat(0.0))
        copy(block.s2, w.covariance + start, block.size)
        copy(f.k, w.weight + start, block.size)
        copy(f.n, w.value + start, block.size)
        integrate_rates(block)
        total += total_log(&block.out, block.size)
        start += BLOCK
    return total


register_kind("rate_clusters", Kind(rate_clusters, clusters_gradient, describe_clusters, False))
