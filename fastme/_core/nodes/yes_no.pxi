# A yes/no outcome on one summed covariate and no other noisy one: the commonest curve. A node's
# odds are the row's times the table's, so it takes one exp, and nothing is stored on the way.

cdef vec yes_no_segment(const Model* model, const Segment* segment) noexcept nogil:
    if model.rows_in_lanes:
        return summed_segment(model, segment)
    cdef Window window = Window(0, 0, 0)
    cdef Place at
    cdef Parabolas rows
    cdef Reach reach
    cdef Logs sums
    cdef vec total = splat(0.0)
    sums.power = 1
    evaluate_table(model, segment)
    while advance(model, segment, &window):
        at = place_of(model, segment, 0, window)
        set_reach(&reach, &at)
        probe(at, model.spaces, &rows)
        if window.start == 0:
            tabulate_odds(model, &segment.nodes, rows.mu[1][0])
        sum_chances(at, &reach, &rows, &sums)
        total += total_log(&sums, window.size)
    return total


cdef void tabulate_odds(const Model* model, const Nodes* nodes, vec slope) noexcept nogil:
    """Against a yes, in place of the curve; and against a no, in that of PER_UNIT."""
    cdef vec* node
    cdef vec eta
    cdef Py_ssize_t k
    for k in range(nodes.count):
        node = model.table + k * nodes.stride
        eta = at_most(at_least(slope * node[<int> AT] + node[<int> FIRST_TERM + 1], -300.0), 300.0)
        node[<int> PER_UNIT] = quick_exp(eta)
        node[<int> FIRST_TERM + 1] = inverse(node[<int> PER_UNIT])


cdef void sum_chances(Place at, const Reach* reach, Parabolas* rows, Logs* sums) noexcept nogil:
    """Relative to each row's middle node. Short passes let the processor overlap the rows."""
    cdef Py_ssize_t outcome = at.model.columns + at.segment.readings
    cdef const double* signs = at.rows.data + outcome * at.rows.stride
    cdef const vec* table = at.model.table
    cdef const vec* node
    cdef vec half_precision = 0.5 * exposure_precision(&at)
    cdef Column odds, logs, chances
    cdef int[BLOCK] against
    cdef Py_ssize_t i, k, size = at.size, stride = <int> FIRST_TERM + 2
    for i in range(size):
        odds[i] = quick_exp(at_most(-signs[i] * rows.mu[0][i], 300.0))
        against[i] = <int> FIRST_TERM + 1 if signs[i] > 0 else <int> PER_UNIT
    for i in range(size):
        node = table + reach.first[i] + (reach.end[i] - reach.first[i]) // (2 * stride) * stride
        sums.part[i] = node_log_mass(node, rows, i, splat(0.0), half_precision)
        sums.factor[i] = splat(0.0)
    for k in range(reach.most):
        while reach.first[size - 1] + k * stride >= reach.end[size - 1]:  # the last have fewest
            size -= 1
        for i in range(size):
            node = table + reach.first[i] + k * stride
            logs[i] = at_most(node_log_mass(node, rows, i, sums.part[i], half_precision), 300.0)
            chances[i] = inverse(1.0 + odds[i] * node[against[i]])
        for i in range(size):
            sums.factor[i] += quick_exp(logs[i]) * chances[i]
    for i in range(at.size):
        sums.part[i] += rows.log_density[0][i]


cdef inline vec node_log_mass(
    const vec* node, Parabolas* rows, Py_ssize_t i, vec less, vec half_precision
) noexcept nogil:
    cdef vec t = node[<int> AT], gap = node[<int> SHAPED] - rows.centre[i]
    cdef vec of_readings = t * (rows.log_density[1][i] + t * rows.log_density[2][i]) - less
    return of_readings + (node[<int> FIRST_TERM] - half_precision * gap * gap)


register_kind("summed_yes_no", Kind(yes_no_segment, summed_segment, describe_summed, False))
