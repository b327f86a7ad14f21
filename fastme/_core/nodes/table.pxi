# What depends on a node and the parameters, and not on the row: worked out once for a segment.
#
# A skewed exposure is sinh-arcsinh (Jones and Pewsey, 2009). At a node's place e, what is normal is
#     mean + sd * sinh(tail * asinh(start + rate * e) - skew)

cdef struct Shape:  # in the order of model.shape.Shape.slots
    vec start
    vec rate
    vec tail
    vec skew
    vec mean
    vec sd


cdef struct Bent:  # the steps on the way
    vec u
    vec hypotenuse  # of u and 1
    vec angle  # asinh(u)
    vec cosh
    vec sinh


cdef inline Bent bend(const Shape* shape, double place) noexcept nogil:
    cdef Bent b
    b.u = shape.start + shape.rate * place
    b.hypotenuse = root(1.0 + b.u * b.u)
    b.angle = vlog(magnitude(b.u) + b.hypotenuse)
    b.angle = choose(negative(b.u), -b.angle, b.angle)
    cdef vec turned = at_most(at_least(shape.tail * b.angle - shape.skew, -100.0), 100.0)
    twice_cosh_sinh(turned, &b.cosh, &b.sinh)
    b.cosh, b.sinh = 0.5 * b.cosh, 0.5 * b.sinh
    return b


cdef inline const double* source_of(const Nodes* nodes, Py_ssize_t k) noexcept nogil:
    return nodes.table + k * (<int> FIRST_FUNCTION + nodes.curve_count)


cdef inline Py_ssize_t curve_entry(const Nodes* nodes, Py_ssize_t term) noexcept nogil:
    return <int> FIRST_CURVE + term * nodes.group_count


cdef void evaluate_table(const Model* model, const Segment* segment) noexcept nogil:
    cdef const Nodes* nodes = &segment.nodes
    cdef const Shape* shape = <const Shape*> (model.value + nodes.shape)
    cdef const vec* coefficients = model.value + nodes.curves
    cdef const double* source
    cdef vec* node
    cdef Bent b
    cdef Py_ssize_t j, k, t
    for k in range(nodes.count):
        source, node = source_of(nodes, k), model.table + k * nodes.stride
        node[<int> AT], node[<int> SHAPED] = splat(source[<int> POSITION]), splat(source[<int> PLACE])
        node[<int> LOG_SHARE] = splat(source[<int> LOG_WIDTH])
        node[<int> PER_UNIT] = splat(source[<int> RELATIVE])
        fill(node + <int> FIRST_CURVE, nodes.stride - <int> FIRST_CURVE, splat(0.0))
        for t in range(segment.term_count):
            for j in range(nodes.curve_count):
                node[curve_entry(nodes, t) + nodes.groups[j]] += coefficients[j] * (
                    nodes.scales[t * nodes.curve_count + j] * source[<int> FIRST_FUNCTION + j]
                )
    for k in range(nodes.count if nodes.shape else 0):
        b, node = bend(shape, source_of(nodes, k)[<int> PLACE]), model.table + k * nodes.stride
        node[<int> SHAPED] = shape.mean + shape.sd * b.sinh
        node[<int> LOG_SHARE] += vlog(shape.sd * shape.tail * shape.rate * b.cosh / b.hypotenuse)
    if model.differentiate:
        fill(model.table_adjoint, nodes.count * nodes.stride, splat(0.0))


cdef void add_table_scores(const Model* model, const Segment* segment) noexcept nogil:
    """The adjoint of `evaluate_table`."""
    cdef const Nodes* nodes = &segment.nodes
    cdef const Shape* shape = <const Shape*> (model.value + nodes.shape)
    cdef Shape* out = <Shape*> (model.adjoint + nodes.shape)
    cdef const double* source
    cdef const vec* seeds
    cdef vec by_shaped, by_log, by_turn, by_u, by_logs = splat(0.0)
    cdef Bent b
    cdef Py_ssize_t j, k, t
    for k in range(nodes.count - 1):
        source, seeds = source_of(nodes, k), model.table_adjoint + k * nodes.stride
        for t in range(segment.term_count):
            for j in range(nodes.curve_count):
                model.adjoint[nodes.curves + j] += seeds[curve_entry(nodes, t) + nodes.groups[j]] * (
                    nodes.scales[t * nodes.curve_count + j] * source[<int> FIRST_FUNCTION + j]
                )
        if not nodes.shape:
            continue
        b = bend(shape, source[<int> PLACE])
        by_shaped, by_log = seeds[<int> SHAPED], seeds[<int> LOG_SHARE]
        by_turn = by_shaped * shape.sd * b.cosh + by_log * b.sinh / b.cosh
        by_u = (by_turn * shape.tail * b.hypotenuse - by_log * b.u) / (1.0 + b.u * b.u)
        out.start += by_u
        out.rate += by_u * source[<int> PLACE]
        out.tail += by_turn * b.angle
        out.skew -= by_turn
        out.mean += by_shaped
        out.sd += by_shaped * b.sinh
        by_logs += by_log
    if nodes.shape:
        out.rate += by_logs / shape.rate
        out.tail += by_logs / shape.tail
        out.sd += by_logs / shape.sd


# Each row has its own run of the table's nodes.

cdef struct Reach:  # of a block's rows
    int[BLOCK * LANES] first
    int[BLOCK * LANES] count
    Py_ssize_t most
    Py_ssize_t stride
    Py_ssize_t padding


cdef struct Spot:  # one node for each lane's row, as an offset into the evaluated table
    Py_ssize_t[LANES] offsets
    bint rows_in_lanes


cdef void set_reach(Reach* reach, const Place* at) noexcept nogil:
    cdef const Nodes* nodes = &at.segment.nodes
    cdef const double* firsts = at.rows.data + nodes.first_column * at.rows.stride
    cdef Py_ssize_t r
    reach.most, reach.stride, reach.padding = 0, nodes.stride, nodes.count - 1
    for r in range(at.size * LANES if at.rows.rows_in_lanes else at.size):
        reach.first[r], reach.count[r] = <int> firsts[r], <int> firsts[at.rows.stride + r]
        reach.most = max(reach.most, reach.count[r])
    if at.model.apart or at.segment.term_count > 1:  # a workspace must stay with its term
        reach.most = nodes.most


cdef inline Spot spot_of(
    const Reach* reach, Py_ssize_t i, Py_ssize_t k, bint rows_in_lanes
) noexcept nogil:
    cdef Spot spot
    cdef Py_ssize_t lane, r
    spot.rows_in_lanes = rows_in_lanes
    for lane in range(LANES):
        r = i * LANES + lane if rows_in_lanes else i
        spot.offsets[lane] = reach.stride * (
            reach.first[r] + k if k < reach.count[r] else reach.padding
        )
    return spot


cdef inline vec look_up(const vec* table, const Spot* spot, Py_ssize_t entry) noexcept nogil:
    cdef vec found = table[spot.offsets[LANES - 1] + entry]
    cdef Py_ssize_t lane
    for lane in range(LANES - 1 if spot.rows_in_lanes else 0, 0, -1):
        found = choose(first_lanes(lane), table[spot.offsets[lane - 1] + entry], found)
    return found


cdef inline void add_at(vec* table, const Spot* spot, Py_ssize_t entry, vec x) noexcept nogil:
    """With rows in lanes. Each lane keeps its own share, as in every adjoint."""
    cdef Lanes parts
    cdef Py_ssize_t lane
    parts.all = x
    for lane in range(LANES):
        (<double*> (table + spot.offsets[lane] + entry))[lane] += parts.each[lane]
