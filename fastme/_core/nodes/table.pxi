# What depends on a node and the parameters, and not on the row: worked out once for a segment.
#
# With a skewed exposure (see model/shape.py), at a node's place e what is normal is
#     mean + sd * sinh(power * asinh(start + rate * e) - skew)

cdef struct Shape:  # in the order of model.shape.Shape.slots
    vec start
    vec rate
    vec power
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
    cdef vec turned = at_most(at_least(shape.power * b.angle - shape.skew, -100.0), 100.0)
    twice_cosh_sinh(turned, &b.cosh, &b.sinh)
    b.cosh, b.sinh = 0.5 * b.cosh, 0.5 * b.sinh
    return b


cdef inline const double* source_of(const Nodes* nodes, Py_ssize_t k) noexcept nogil:
    return nodes.table + k * (<int> FIRST_FUNCTION + nodes.curve_count)


cdef inline Py_ssize_t mass_entry(const Nodes* nodes, Py_ssize_t term) noexcept nogil:
    return <int> FIRST_TERM + term * (1 + nodes.group_count)


cdef inline Py_ssize_t sd_slot(const Model* model, const Term* term) noexcept nogil:
    return term.covariance + model.latents * (model.latents + 1)


cdef inline double ceiling(const Model* model, const Nodes* nodes) noexcept nogil:
    """On the log of a node's mass. An exposure narrower than the step would find a false peak."""
    return INFINITY if nodes.is_exact or nodes.latent >= model.latents else 0.0


cdef void evaluate_table(const Model* model, const Segment* segment) noexcept nogil:
    cdef const Nodes* nodes = &segment.nodes
    cdef const Shape* shape = <const Shape*> (model.value + nodes.shape)
    cdef const vec* coefficients = model.value + nodes.curves
    cdef const double* scales
    cdef const double* source
    cdef vec* node
    cdef vec log_sd
    cdef Bent b
    cdef Py_ssize_t j, k, t, entry
    for k in range(nodes.count):
        source, node = source_of(nodes, k), model.table + k * nodes.stride
        node[<int> AT] = splat(source[<int> POSITION])
        node[<int> SHAPED] = splat(source[<int> PLACE])
        node[<int> PER_UNIT] = splat(source[<int> RELATIVE])
        node[<int> FIRST_TERM] = splat(source[<int> LOG_WIDTH])
        if nodes.shape:
            b = bend(shape, source[<int> PLACE])
            node[<int> SHAPED] = shape.mean + shape.sd * b.sinh
            node[<int> FIRST_TERM] += vlog(
                shape.sd * shape.power * shape.rate * b.cosh / b.hypotenuse
            )
    for t in range(segment.term_count - 1, -1, -1):  # the first's entry is read by the others
        log_sd, entry = vlog(model.value[sd_slot(model, &segment.terms[t])]), mass_entry(nodes, t)
        scales = nodes.scales + t * nodes.curve_count
        for k in range(nodes.count):
            source, node = source_of(nodes, k), model.table + k * nodes.stride
            node[entry] = at_most(node[<int> FIRST_TERM] - log_sd, ceiling(model, nodes))
            fill(node + entry + 1, nodes.group_count, splat(0.0))
            for j in range(nodes.curve_count):
                node[entry + 1 + nodes.groups[j]] += coefficients[j] * (
                    scales[j] * source[<int> FIRST_FUNCTION + j]
                )
    if model.differentiate:
        fill(model.table_adjoint, nodes.count * nodes.stride, splat(0.0))


cdef void add_table_scores(const Model* model, const Segment* segment) noexcept nogil:
    """The adjoint of `evaluate_table`."""
    cdef const Nodes* nodes = &segment.nodes
    cdef const Shape* shape = <const Shape*> (model.value + nodes.shape)
    cdef Shape* out = <Shape*> (model.adjoint + nodes.shape)
    cdef const double* source
    cdef const vec* seeds
    cdef vec by_shaped, by_log, by_turn, by_u, by_logs = splat(0.0), seed
    cdef vec highest = splat(ceiling(model, nodes))
    cdef bits is_free
    cdef Bent b
    cdef Py_ssize_t j, k, t, entry, sd
    for k in range(nodes.count - 1):
        source, seeds = source_of(nodes, k), model.table_adjoint + k * nodes.stride
        by_log = splat(0.0)
        for t in range(segment.term_count):
            entry, sd = mass_entry(nodes, t), sd_slot(model, &segment.terms[t])
            is_free = below(model.table[k * nodes.stride + entry], highest)
            seed = choose(is_free, seeds[entry], splat(0.0))
            by_log += seed
            model.adjoint[sd] -= seed / model.value[sd]
            for j in range(nodes.curve_count):
                model.adjoint[nodes.curves + j] += seeds[entry + 1 + nodes.groups[j]] * (
                    nodes.scales[t * nodes.curve_count + j] * source[<int> FIRST_FUNCTION + j]
                )
        if not nodes.shape:
            continue
        b, by_shaped = bend(shape, source[<int> PLACE]), seeds[<int> SHAPED]
        by_turn = by_shaped * shape.sd * b.cosh + by_log * b.sinh / b.cosh
        by_u = (by_turn * shape.power * b.hypotenuse - by_log * b.u) / (1.0 + b.u * b.u)
        out.start += by_u
        out.rate += by_u * source[<int> PLACE]
        out.power += by_turn * b.angle
        out.skew -= by_turn
        out.mean += by_shaped
        out.sd += by_shaped * b.sinh
        by_logs += by_log
    if nodes.shape:
        out.rate += by_logs / shape.rate
        out.power += by_logs / shape.power
        out.sd += by_logs / shape.sd


# Each row has its own run of the table's nodes.

cdef struct Reach:  # of a block's rows
    int[BLOCK * LANES] first  # offsets into the evaluated table
    int[BLOCK * LANES] end
    Py_ssize_t most
    Py_ssize_t stride
    Py_ssize_t padding


cdef struct Spot:  # one node for each lane's row, as an offset into the evaluated table
    Py_ssize_t[LANES] offsets
    bint rows_in_lanes


cdef void set_reach(Reach* reach, const Place* at) noexcept nogil:
    cdef const Nodes* nodes = &at.segment.nodes
    cdef const double* firsts = at.rows.data + nodes.first_column * at.rows.stride
    cdef Py_ssize_t r, count
    reach.most, reach.stride, reach.padding = 0, nodes.stride, (nodes.count - 1) * nodes.stride
    for r in range(at.size * LANES if at.rows.rows_in_lanes else at.size):
        count = <int> firsts[at.rows.stride + r]
        reach.first[r] = <int> firsts[r] * nodes.stride
        reach.end[r], reach.most = reach.first[r] + count * nodes.stride, max(reach.most, count)
    if at.model.apart or at.segment.term_count > 1:  # a workspace must stay with its term
        reach.most = nodes.most


cdef inline Spot spot_of(
    const Reach* reach, Py_ssize_t i, Py_ssize_t k, bint rows_in_lanes
) noexcept nogil:
    cdef Spot spot
    cdef Py_ssize_t lane, r, offset
    spot.rows_in_lanes = rows_in_lanes
    for lane in range(LANES):
        r = i * LANES + lane if rows_in_lanes else i
        offset = reach.first[r] + k * reach.stride
        spot.offsets[lane] = offset if offset < reach.end[r] else reach.padding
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
