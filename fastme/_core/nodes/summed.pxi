# Rows whose likelihood is a sum over the nodes of one covariate. Each term fans out into a
# workspace for each node, and those are then summed or pooled as any terms are.

cdef vec summed_segment(const Model* model, const Segment* segment) noexcept nogil:
    cdef Workspace* spaces = model.spaces
    cdef Workspace* pool = spaces + segment.fan
    cdef Window window = Window(0, 0, 0)
    cdef vec total = splat(0.0)
    cdef Reach reach
    cdef Place at
    cdef Py_ssize_t k, count
    evaluate_table(model, segment)
    while advance(model, segment, &window):
        at = fan_out(model, segment, window, &reach)
        count = segment.term_count * reach.most
        if segment.by_mean:
            total += pooled_value(&at, count, window)
        else:
            for k in range(count):
                call_at_node(&at, k, reach.most, window)
            total += masked(window, sum_over_terms(spaces, count, window, model.differentiate))
        if not model.differentiate:
            continue
        for k in range(count):
            if segment.by_mean:
                share_scores(segment, pool, &spaces[k], window)
            else:
                add_own_scores(model, segment, &spaces[k])
                weigh_scores(&spaces[k], window)
        for k in range(segment.term_count):
            fan_in(place_of(model, segment, k, window), k, &reach)
    if model.differentiate:
        add_table_scores(model, segment)
    return total


cdef inline void call_at_node(
    const Place* at, Py_ssize_t k, Py_ssize_t most, Window window
) noexcept nogil:
    cdef Block* block = &at.model.spaces[k].outcome
    if k % most and not at.segment.nodes.products:
        block.like = &at.model.spaces[k - k % most].outcome
    call_family(at, &at.model.spaces[k], window)
    block.like = NULL


cdef Place fan_out(
    const Model* model, const Segment* segment, Window window, Reach* reach
) noexcept nogil:
    """Give each node of each term its mu, its s2, and the log density of it and the readings."""
    cdef Place at = place_of(model, segment, 0, window)
    cdef Parabolas rows
    cdef Py_ssize_t t
    set_reach(reach, &at)
    for t in range(segment.term_count):
        at = place_of(model, segment, t, window)
        probe(at, model.spaces + segment.fan, &rows)
        if model.rows_in_lanes:
            fill_nodes(at, t, reach, &rows, True)
        else:
            fill_nodes(at, t, reach, &rows, False)
    return at


cdef inline void fill_nodes(
    Place at, Py_ssize_t term, const Reach* reach, Parabolas* rows, bint rows_in_lanes
) noexcept nogil:
    cdef const Nodes* nodes = &at.segment.nodes
    cdef const vec* table = at.model.table
    cdef Workspace* spaces = at.model.spaces + term * reach.most
    cdef Workspace* space
    cdef Spot spot
    cdef vec t, gap, half_precision = 0.5 * exposure_precision(&at)
    cdef bint exact = at.segment.exact
    cdef Py_ssize_t g, i, k, mass = mass_entry(nodes, term), curve = mass + 1
    at.rows.rows_in_lanes = rows_in_lanes
    for k in range(reach.most):
        space = spaces + k
        space.measurement.power = 0
        for i in range(at.size):
            spot = spot_of(reach, i, k, rows_in_lanes)
            t = look_up(table, &spot, <int> AT)
            gap = look_up(table, &spot, <int> SHAPED) - rows.centre[i]
            space.measurement.part[i] = (
                height(rows.log_density, i, t) + look_up(table, &spot, mass)
                - half_precision * gap * gap
            )
            space.outcome.mu[i] = height(rows.mu, i, t) + look_up(table, &spot, curve)
            space.outcome.s2[i] = splat(0.0) if exact else at_least(height(rows.s2, i, t), 0.0)
        for g in range(1, nodes.group_count):
            for i in range(at.size):
                spot = spot_of(reach, i, k, rows_in_lanes)
                space.outcome.mu[i] += partner(&at, g, i) * look_up(table, &spot, curve + g)
    add_marks(&at, spaces, reach, rows_in_lanes)


cdef inline vec partner(const Place* at, Py_ssize_t group, Py_ssize_t i) noexcept nogil:
    return cell(at.rows, at.segment.nodes.first_column + 1 + group, i)


cdef void fan_in(Place at, Py_ssize_t term, const Reach* reach) noexcept nogil:
    """The adjoint of `fan_out`, from each node's weight, g1 and g2."""
    cdef const Model* model = at.model
    cdef const Nodes* nodes = &at.segment.nodes
    cdef Workspace* spaces = model.spaces + term * reach.most
    cdef const Workspace* space
    cdef const vec* table = model.table
    cdef vec* seeds = model.table_adjoint
    cdef Parabolas sums
    cdef vec[BLOCK] centre
    cdef Spot spot
    cdef vec t, weight, gap, pull, precision = exposure_precision(&at), squares = splat(0.0)
    cdef Py_ssize_t g, i, k, mass = mass_entry(nodes, term), curve = mass + 1
    start_at_zero(&at, centre)
    for i in range(at.size):
        for k in range(3):
            sums.log_density[k][i] = sums.mu[k][i] = sums.s2[k][i] = splat(0.0)
        sums.centre[i] = splat(0.0)
        for k in range(reach.most):
            space, spot = spaces + k, spot_of(reach, i, k, True)
            t, weight = look_up(table, &spot, <int> AT), space.weight[i]
            gap = look_up(table, &spot, <int> SHAPED) - centre[i]
            pull = weight * gap * precision
            sums.centre[i] += pull
            squares += pull * gap
            add_moments(sums.log_density, i, t, weight)
            add_moments(sums.mu, i, t, space.outcome.g1[i])
            if not at.segment.exact:
                add_moments(sums.s2, i, t, space.outcome.g2[i])
            if nodes.shape:
                add_at(seeds, &spot, <int> SHAPED, -pull)
            add_at(seeds, &spot, mass, weight)
            if nodes.curve_count:
                add_at(seeds, &spot, curve, space.outcome.g1[i])
            for g in range(1, nodes.group_count):
                add_at(seeds, &spot, curve + g, space.outcome.g1[i] * partner(&at, g, i))
    model.adjoint[sd_slot(model, at.term)] += squares * root(precision)
    add_mark_scores(&at, spaces, reach)
    add_probe_scores(at, model.spaces + at.segment.fan, &sums)


cdef void describe_summed(
    const Model* model, const Segment* segment, Fields out, Py_ssize_t first
) noexcept nogil:
    """Each node counts as a term."""
    cdef Window window = Window(0, 0, 0)
    cdef const Logs* outcome
    cdef Workspace* space
    cdef Reach reach
    cdef Place at
    cdef Py_ssize_t k
    evaluate_table(model, segment)
    while advance(model, segment, &window):
        at = fan_out(model, segment, window, &reach)
        if segment.by_mean:
            describe_pool(&at, out, window, first)
            continue
        for k in range(segment.fan):
            space, outcome = &model.spaces[k], NULL
            if segment.family:
                call_at_node(&at, k, reach.most, window)
                outcome = &space.outcome.out
            store_fields(space, outcome, out, k, window, first)
            if model.differentiate:
                describe_node(
                    place_of(model, segment, k // reach.most, window), &space.outcome, &reach,
                    k % reach.most, &out[<int> MOMENTS, k, window.start, first],
                    out.strides[0] // 8, out.shape[3], out.shape[3] - first,
                )


cdef void describe_node(
    Place at, const Block* block, const Reach* reach, Py_ssize_t k,
    double* out, Py_ssize_t field_stride, Py_ssize_t row_stride, Py_ssize_t count,
) noexcept nogil:
    cdef vec[BLOCK] positions
    cdef double* own = out + 2 * at.segment.nodes.latent * field_stride
    cdef Spot spot
    cdef Py_ssize_t i
    start_at_zero(&at, positions)
    for i in range(at.size):
        spot = spot_of(reach, i, k, False)
        positions[i] = look_up(at.model.table, &spot, <int> AT)
    move_by(&at, positions, 1)
    describe_latents(at, block, at.size, out, field_stride, row_stride, count)
    for i in range(at.size):
        store_first(own + i * row_stride, positions[i], count)
        store_first(own + i * row_stride + field_stride, splat(0.0), count)


register_kind("summed", Kind(summed_segment, summed_segment, describe_summed, False))
