# The outcome's likelihood on rows that share one s2. Their mu is then a plain linear predictor in
# (z, w), and their gradient is that of a single row: the sum of g1 times each row.

cdef vec folded_segment(const Model* model, const Segment* segment) noexcept nogil:
    cdef Workspace* space = model.spaces
    cdef Block* block = &space.outcome
    cdef Py_ssize_t width = model.columns + segment.readings
    cdef Row row = carve_row(model.row_work, segment.readings, model.latents)
    cdef Window window = Window(0, 0, 0)
    cdef Place at = first_row(model, segment)
    cdef Rows rest
    cdef vec total = splat(0.0), h = splat(0.0)
    set_precision(&at, &row, 0)
    set_gain(&at, &row, 0)
    fold_coefficients(&at, &row)
    fill(block.s2, min(segment.rows, BLOCK), row.s2)
    fill(model.score, width, splat(0.0))
    while advance(model, segment, &window):
        at = place_of(model, segment, 0, window)
        # The columns after the ones.
        rest = Rows(at.rows.data + at.rows.stride, at.rows.stride, model.rows_in_lanes)
        predict_from(model.folded[0], model.folded + 1, width - 1, rest, at.size, block.mu)
        call_family(&at, space, window)
        total += masked(window, total_log(&block.out, window.size))
        if model.differentiate:
            h += masked(window, gather_score(&at, space, window))
    if model.differentiate:
        at.rows, at.size = Rows(<const double*> model.score, LANES, True), 1
        set_predictors(&at)
        set_centre(&at, &row, 0)
        add_scores(&at, &row, 0, splat(0.0), splat(1.0), h)
        add_seeds(&at)
    return total


cdef inline void fold_coefficients(const Place* at, const Row* row) noexcept nogil:
    cdef const Model* model = at.model
    cdef const vec* mean = model.value + at.term.mean
    cdef Py_ssize_t j, k, p = model.columns
    for j in range(p):
        model.folded[j] = model.value[model.coefficients + j]
        for k in range(row.q):
            model.folded[j] += row.unexplained[k] * mean[k * p + j]
    for j in range(row.m):
        model.folded[0] -= row.gain[j] * model.value[at.segment.shift[j]]
        model.folded[p + j] = row.gain[j]


cdef inline vec gather_score(const Place* at, Workspace* space, Window window) noexcept nogil:
    """Add g1 times each row to the score; return the summed derivative in s2."""
    cdef Block* block = &space.outcome
    cdef vec h = splat(0.0)
    cdef Py_ssize_t i
    block.g1[0] = masked(window, block.g1[0])
    gather(block.g1, at.model.columns + at.segment.readings, at.rows, at.size, at.model.score)
    for i in range(at.size):
        h += block.g2[i] + block.g1[i] * block.g1[i]
    if block.own_count:
        fill(space.weight, at.size, masked(window, splat(1.0)))
        add_own_scores(at.model, at.segment, space)
    return 0.5 * h


register_kind("folded", Kind(folded_segment, folded_segment, describe_segment, True))
