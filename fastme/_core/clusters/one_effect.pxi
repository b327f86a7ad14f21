# Batches whose outcomes are all in the first member, are exact given their cluster's effects, and
# move with them alike. Those then merge into one effect on eta, which is normal given the readings.

cdef vec read_one_effect(const Model* model, const Segment* batch, ClusterWork* w) noexcept nogil:
    """Return the readings' log density. Each row's mu, at that effect's mean, goes to `rows`."""
    cdef const Segment* rows = batch.members
    cdef vec total = read_rows(model, batch, w, 1)
    cdef Py_ssize_t i
    read_exact_rows(model, rows, w)
    total += merge_effects(w)
    for i in range(rows.rows):
        w.rows[i] += w.mean[rows.membership.cluster[i]]
    return total


cdef void read_exact_rows(const Model* model, const Segment* rows, ClusterWork* w) noexcept nogil:
    """Their mu goes to `rows`, and the loading that they share on each axis to `effects`."""
    cdef const Membership* membership = &rows.membership
    cdef Place at = first_row(model, rows)
    cdef Row row = carve_row(model.row_work, 0, model.latents)
    cdef const Loading* entry
    cdef const Effect* effect
    cdef const double* levels
    cdef vec slope
    cdef Py_ssize_t e, i
    set_gain(&at, &row, 0)
    fold_coefficients(&at, &row)
    predict(model.folded, model.columns, at.rows, rows.rows, w.rows)
    fill(w.effects, w.sizes.size, splat(0.0))
    for e in range(membership.loading_count):
        entry = &membership.loadings[e]
        slope = row.slope[entry.predictor - 1] if entry.predictor else splat(1.0)
        w.effects[entry.axis] += slope * model.value[entry.slot]
    for e in range(membership.effect_count):
        effect = &membership.effects[e]
        slope = row.slope[effect.predictor - 1] if effect.predictor else splat(1.0)
        levels = at.rows.data + effect.column * rows.stride
        for i in range(rows.rows):
            w.rows[i] += slope * model.value[effect.slot + <Py_ssize_t> levels[i]]


cdef vec merge_effects(ClusterWork* w) noexcept nogil:
    """Set the `mean` and `covariance` of what they add to eta. Return the readings' gain."""
    cdef Sizes s = w.sizes
    cdef vec total = splat(0.0)
    cdef Py_ssize_t a
    copy(w.factor, w.precision, s.size * s.size * s.n)
    factorise(s, w.factor)
    for a in range(s.size):
        fill(w.step + a * s.n, s.n, w.effects[a])
    solve_lower(s, w.factor, w.step)
    solve_lower(s, w.factor, w.pull)
    set_inner(s, w.mean, w.step, w.pull)
    set_inner(s, w.covariance, w.step, w.step)
    for a in range(s.size * s.n):
        total += w.pull[a] * w.pull[a]
    fill(w.value, s.n, splat(1.0))
    over_determinant(s, w.value, w.factor)
    return 0.5 * total + summed_logs(w.value, s.n)
