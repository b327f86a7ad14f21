# What the kinds of segment share: cutting it into blocks, and calling the family.

cdef enum:
    CACHED_VALUES = 1 << 20  # a segment with more is streamed from main memory
    STREAMED_BLOCK = 16  # for one value, short blocks spread the reading among the arithmetic
    FANNED_BLOCK = 32  # keeps the workspaces of many terms in the first cache


cdef struct Window:
    Py_ssize_t start  # its first row
    Py_ssize_t size  # in vectors
    Py_ssize_t lanes  # that hold a row: fewer than LANES only in a segment's last vector


cdef inline bint advance(const Model* model, const Segment* segment, Window* window) noexcept nogil:
    """Move on to the next block, and say whether there is one. Start from `Window(0, 0, 0)`."""
    cdef Py_ssize_t width = LANES if model.rows_in_lanes else 1
    window.start += window.size * width
    cdef Py_ssize_t left = segment.rows - window.start
    cdef bint is_large = segment.width * segment.rows > CACHED_VALUES
    cdef bint is_streamed = is_large and segment.kind.reads_in_bursts
    cdef Py_ssize_t longest = BLOCK
    if is_streamed and model.rows_in_lanes and not model.differentiate:
        longest = STREAMED_BLOCK
    if segment.fan > 4:
        longest = FANNED_BLOCK
    window.size, window.lanes = min(left // width, longest), LANES
    if is_streamed and left > 3 * longest * width:
        read_ahead(segment, window.start + 2 * longest * width, longest * width)
    if window.size == 0:
        window.size, window.lanes = 1, left
    return left > 0


cdef inline void read_ahead(
    const Segment* segment, Py_ssize_t start, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(1, segment.width):  # the ones are never read
        for i in range(start, start + rows, 8):
            prefetch(segment.terms.data + j * segment.stride + i)


cdef inline vec masked(Window window, vec x) noexcept nogil:
    return x if window.lanes == LANES else choose(first_lanes(window.lanes), x, splat(0.0))


cdef inline Place place_of(
    const Model* model, const Segment* segment, Py_ssize_t term, Window window
) noexcept nogil:
    cdef const double* data = segment.terms[term].data + window.start
    cdef Rows rows = Rows(data, segment.stride, model.rows_in_lanes)
    return Place(model, segment, &segment.terms[term], rows, window.size)


cdef inline Place first_row(const Model* model, const Segment* segment) noexcept nogil:
    """With its predictors set, for what all of a segment's rows share."""
    cdef Place at = place_of(model, segment, 0, Window(0, 1, LANES))
    set_predictors(&at)
    return at


cdef inline void set_up(const Place* at, Block* block, Window window) noexcept nogil:
    cdef const Segment* segment = at.segment
    block.size, block.y, block.fresh = window.size, at.rows, window.start == 0
    block.y.data += (at.model.columns + segment.readings) * segment.stride
    block.shared = segment.shared_errors and segment.shared_slopes
    block.segment_size = segment.rows // LANES if at.model.rows_in_lanes else segment.rows
    block.exact, block.mass = segment.exact, segment.mass
    block.own, block.differentiate = at.model.value + segment.own, at.model.differentiate
    block.summed = (segment.fan == 1 or segment.by_mean) and not (
        at.model.apart or segment.membership.cluster
    )


cdef inline bint is_averaged(const Segment* segment) noexcept nogil:
    """Whether a link takes s2 into the mean, and leaves none for the family."""
    return segment.by_mean and segment.link.average != NULL and not segment.exact


cdef inline void average(const Place* at, Workspace* space, Window window) noexcept nogil:
    """Turn mu into nu. See marginal.pxi."""
    set_up(at, &space.outcome, window)
    if at.model.apart:
        memcpy(space.marginal.mu, space.outcome.mu, window.size * sizeof(vec))
    at.segment.link.average(&space.outcome, at.rows, &space.marginal)


cdef inline void through_link(Workspace* space, Py_ssize_t i, vec by_nu) noexcept nogil:
    cdef vec g1 = by_nu * space.marginal.by_mu[i]
    space.outcome.g1[i] = g1
    space.outcome.g2[i] = 2.0 * by_nu * space.marginal.by_s2[i] - g1 * g1


cdef inline void call_family(const Place* at, Workspace* space, Window window) noexcept nogil:
    cdef Block* block = &space.outcome
    cdef bint averaged = is_averaged(at.segment)
    cdef Py_ssize_t i
    if averaged:
        average(at, space, window)
    set_up(at, block, window)
    block.exact |= averaged
    at.segment.family(block)
    for i in range(window.size if averaged and block.differentiate else 0):
        space.marginal.bend[i] = block.g2[i]
        through_link(space, i, block.g1[i])
    if averaged and at.model.apart:
        memcpy(block.mu, space.marginal.mu, window.size * sizeof(vec))


cdef void add_own_scores(
    const Model* model, const Segment* segment, const Workspace* space
) noexcept nogil:
    cdef const Block* block = &space.outcome
    cdef vec* adjoint = model.adjoint + segment.own
    cdef Py_ssize_t k
    for k in range(block.own_count):
        adjoint[k] += dot(space.weight, block.own_slopes + k * BLOCK, block.size)
