# What a row shows of the summed covariate, other than a reading with a normal error. A mark is a
# value, and an sd for either side of it. As a bar it is a split normal. As a limit, it is the
# chance that a reading falls beyond the value. PER_UNIT makes the sd a share of the truth.

cdef struct Marked:  # one mark on a block of rows
    vec[BLOCK] value
    vec[BLOCK] under  # 1 / sd, for a true value under it
    vec[BLOCK] over


cdef void read_mark(const Place* at, const Mark* mark, Marked* out) noexcept nogil:
    cdef vec added = at.model.value[mark.variance]
    cdef Py_ssize_t i
    for i in range(at.size):
        out.value[i] = cell(at.rows, mark.value, i) - at.model.value[mark.shift]
        out.under[i] = out.over[i] = inverse(root(cell(at.rows, mark.minus, i) + added))
        if mark.plus != mark.minus:
            out.over[i] = inverse(root(cell(at.rows, mark.plus, i) + added))


cdef inline vec deviate_of(
    const vec* table, const Spot* spot, const Marked* marked, Py_ssize_t i
) noexcept nogil:
    cdef vec gap = marked.value[i] - look_up(table, spot, <int> AT)
    cdef vec scale = choose(negative(gap), marked.over[i], marked.under[i])
    return gap * scale * look_up(table, spot, <int> PER_UNIT)


cdef inline void add_marks(
    const Place* at, Workspace* spaces, const Reach* reach, bint rows_in_lanes
) noexcept nogil:
    """To the log density of the measurements, at each of a term's nodes."""
    cdef const Mark* mark
    cdef const vec* table = at.model.table
    cdef Marked marked
    cdef Spot spot
    cdef vec* logs
    cdef vec z, part, factor, hazard
    cdef Py_ssize_t i, j, k
    for j in range(at.segment.nodes.mark_count):
        mark = at.segment.nodes.marks + j
        read_mark(at, mark, &marked)
        for k in range(reach.most):
            logs = spaces[k].measurement.part
            for i in range(at.size):
                spot = spot_of(reach, i, k, rows_in_lanes)
                z = deviate_of(table, &spot, &marked, i)
                if mark.side:
                    normal_cdf(<double> mark.side * z, &part, &factor, &hazard)
                    logs[i] += part + vlog(factor)
                else:
                    logs[i] -= 0.5 * z * z


cdef void add_mark_scores(
    const Place* at, const Workspace* spaces, const Reach* reach
) noexcept nogil:
    """Only a limit among replicates has a shift and an error that are parameters."""
    cdef const Mark* mark
    cdef Marked marked
    cdef Spot spot
    cdef vec z, part, factor, hazard
    cdef Py_ssize_t i, j, k
    for j in range(at.segment.nodes.mark_count):
        mark = at.segment.nodes.marks + j
        if not mark.side or mark.variance == mark.shift:  # both are then the slot of 0
            continue
        read_mark(at, mark, &marked)
        for k in range(reach.most):
            for i in range(at.size):
                spot = spot_of(reach, i, k, True)
                z = <double> mark.side * deviate_of(at.model.table, &spot, &marked, i)
                normal_cdf(z, &part, &factor, &hazard)
                hazard *= spaces[k].weight[i] * marked.under[i]
                at.model.adjoint[mark.shift] -= <double> mark.side * hazard
                at.model.adjoint[mark.variance] -= 0.5 * hazard * z * marked.under[i]
