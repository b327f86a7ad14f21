# A walk through the rows of a batch of clusters, and the traffic between rows and their clusters.
# With one point to evaluate, a stack has a cluster in each lane, as a block has a row.

from libc.string cimport memset


cdef struct Walk:
    Py_ssize_t member  # the segment that it has reached
    Window window
    Py_ssize_t first  # the block's place in a run of the work's rows
    Place at


cdef inline Walk start_walk() noexcept nogil:
    cdef Walk walk
    memset(&walk, 0, sizeof(Walk))
    return walk


cdef bint step_on(const Model* model, const Segment* batch, Walk* walk) noexcept nogil:
    """Move to the next block, and say whether there is one."""
    walk.first += walk.window.size
    while walk.member < batch.member_count:
        if advance(model, &batch.members[walk.member], &walk.window):
            walk.at = place_of(model, &batch.members[walk.member], 0, walk.window)
            return True
        walk.member, walk.window = walk.member + 1, Window(0, 0, 0)
    return False


cdef inline vec* row_run(const ClusterWork* w, const Walk* walk, Py_ssize_t run) noexcept nogil:
    return w.rows + run * w.row_stride + walk.first


cdef inline vec* loadings_on(const ClusterWork* w, const Walk* walk, Py_ssize_t a) noexcept nogil:
    return row_run(w, walk, 2 + a)


cdef void spread_out(const Walk* walk, const vec* stack, vec* out) noexcept nogil:
    """Give each row its cluster's value."""
    cdef const int* cluster = walk.at.segment.membership.cluster + walk.window.start
    cdef Py_ssize_t i
    if walk.at.rows.rows_in_lanes:
        for i in range(walk.window.size * LANES):
            (<double*> out)[i] = (<const double*> stack)[cluster[i]]
    else:
        for i in range(walk.window.size):
            out[i] = stack[cluster[i]]


cdef inline Py_ssize_t run_end(const Walk* walk, Py_ssize_t i, Py_ssize_t rows) noexcept nogil:
    """The first row after i that is in another cluster, or in another block."""
    return min(walk.at.segment.membership.ends[walk.window.start + i] - walk.window.start, rows)


cdef void add_up(const Walk* walk, const vec* values, vec* stack) noexcept nogil:
    """Add each row's value to its cluster's."""
    cdef const int* cluster = walk.at.segment.membership.cluster + walk.window.start
    cdef Py_ssize_t i, start = 0, end, rows = walk.window.size
    cdef vec total
    cdef double part
    if walk.at.rows.rows_in_lanes:
        rows *= walk.window.lanes
        while start < rows:
            end, part = run_end(walk, start, rows), 0
            for i in range(start, end):
                part += (<const double*> values)[i]
            (<double*> stack)[cluster[start]] += part
            start = end
    while start < rows:
        end, total = run_end(walk, start, rows), splat(0.0)
        for i in range(start, end):
            total += values[i]
        stack[cluster[start]] += total
        start = end


cdef inline void add_up_products(
    const Walk* walk, const vec* a, const vec* b, vec* stack
) noexcept nogil:
    cdef vec[BLOCK] products
    if walk.at.segment.membership.is_one_each and not walk.at.rows.rows_in_lanes:
        add_product(stack + walk.window.start, 1.0, a, b, walk.window.size)
    else:
        set_product(products, a, b, walk.window.size)
        add_up(walk, products, stack)


cdef void add_up_logs(const Walk* walk, const Logs* logs, vec* stack) noexcept nogil:
    """In a batch of points, a cluster's rows share one log."""
    cdef const int* cluster = walk.at.segment.membership.cluster + walk.window.start
    cdef Py_ssize_t i, start = 0, end, rows = walk.window.size
    cdef vec[BLOCK] values
    cdef vec total, product
    if walk.at.rows.rows_in_lanes:
        for i in range(rows):
            values[i] = row_log(logs, i)
        add_up(walk, values, stack)
        return
    while start < rows:
        end, total, product = run_end(walk, start, rows), splat(0.0), splat(1.0)
        for i in range(start, end):
            total += logs.part[i]
            product *= logs.factor[i]
        total += logs.power * log_product(product, logs.factor + start, end - start)
        stack[cluster[start]] += total
        start = end
