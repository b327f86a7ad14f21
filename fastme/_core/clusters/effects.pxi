# How effects move a row's predictors. Given them, the rows of a cluster are ordinary rows.

cdef inline vec multiplier(const Place* at, const Loading* entry, Py_ssize_t i) noexcept nogil:
    return cell(at.rows, entry.column, i) if entry.column >= 0 else splat(1.0)


cdef void set_loading(const Place* at, const Loading* entry, vec* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(at.size):
        out[i] = at.model.value[entry.slot] * multiplier(at, entry, i)


cdef void shift_predictors(const Place* at, const vec* effects) noexcept nogil:
    """By the effects of each row's cluster, which have a block for each axis."""
    cdef const Loading* entry
    cdef vec[BLOCK] loading
    cdef Py_ssize_t e
    for e in range(at.segment.membership.loading_count):
        entry = &at.segment.membership.loadings[e]
        set_loading(at, entry, loading)
        add_product(
            at.model.predictors + entry.predictor * BLOCK,
            1.0, loading, effects + entry.axis * BLOCK, at.size,
        )


cdef void add_loading_scores(const Place* at, const vec* effects) noexcept nogil:
    """The adjoint of `shift_predictors`."""
    cdef const Loading* entry
    cdef const vec* seeds
    cdef vec total
    cdef Py_ssize_t e, i
    for e in range(at.segment.membership.loading_count):
        entry, total = &at.segment.membership.loadings[e], splat(0.0)
        seeds = at.model.seeds + entry.predictor * BLOCK
        for i in range(at.size):
            total += seeds[i] * effects[entry.axis * BLOCK + i] * multiplier(at, entry, i)
        at.model.adjoint[entry.slot] += total


cdef void visit_levels_of_others(const Place* at, bint backward) noexcept nogil:
    """Add the effects of the other factors, which are slots; or go back to their adjoints."""
    cdef const Model* model = at.model
    cdef const Effect* effect
    cdef const double* levels
    cdef vec* blocks = model.seeds if backward else model.predictors
    cdef double* rows
    cdef Py_ssize_t e, i, k, slot
    for e in range(at.segment.membership.effect_count):
        effect = &at.segment.membership.effects[e]
        levels = at.rows.data + effect.column * at.rows.stride
        rows = <double*> (blocks + effect.predictor * BLOCK)
        for k in range(at.size * LANES):
            i = k if at.rows.rows_in_lanes else k // LANES
            slot = (effect.slot + <Py_ssize_t> levels[i]) * LANES + k % LANES
            if backward:
                (<double*> model.adjoint)[slot] += rows[k]
            else:
                rows[k] += (<const double*> model.value)[slot]


cdef void set_member_predictors(const Place* at) noexcept nogil:
    set_predictors(at)
    visit_levels_of_others(at, False)


cdef void describe_members(
    const Model* model, const Segment* segment, Fields out, Py_ssize_t first
) noexcept nogil:
    """Rows whose effects are given."""
    cdef ClusterWork w = carve_work(model, 0, 0)
    cdef Window window = Window(0, 0, 0)
    cdef Workspace* space = model.spaces
    cdef const double* given
    cdef Place at
    cdef Py_ssize_t a, i, points = out.shape[3]
    while advance(model, segment, &window):
        at = place_of(model, segment, 0, window)
        for a in range(w.sizes.size + 1):  # the last is a variance, and runs on into `moments`
            given = segment.membership.given + (a * segment.rows + window.start) * points + first
            for i in range(window.size):
                w.effects[a * BLOCK + i] = load_first(given + i * points, points - first)
        set_member_predictors(&at)
        shift_predictors(&at, w.effects)
        condition_rows(at, space, FORWARD)
        add_multiple(space.outcome.s2, 1.0, w.moments, window.size)
        if segment.family:
            call_family(&at, space, window)
        describe_term(at, space, out, 0, window, first)


register_kind("members", Kind(NULL, NULL, describe_members, False))
