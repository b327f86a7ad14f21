# What a family sees: one block of rows. For each row it gives log I, where I is the integral of
# f(y | eta) against N(eta; mu, s2). Terms that no parameter touches are left to its Python class.

cdef enum:
    BLOCK = 64  # vectors
    KEPT = 7


cdef struct Rows:
    # A window on column-major data. With one point to evaluate, a vector holds LANES rows
    # (`rows_in_lanes`). With a batch it holds one row at LANES points.
    const double* data
    Py_ssize_t stride
    bint rows_in_lanes


cdef inline vec cell(Rows rows, Py_ssize_t column, Py_ssize_t i) noexcept nogil:
    cdef const double* start = rows.data + column * rows.stride
    return load(start + i * LANES) if rows.rows_in_lanes else splat(start[i])


cdef struct Logs:
    # Row i's value is part[i] + power * log(factor[i]), so that a block needs only one log.
    # A family's power is 1, -1, or -1/2 times the block's mass. With 0 there is no factor.
    vec[BLOCK] part
    vec[BLOCK] factor
    double power


cdef struct Integrand:  # exp(k eta - n A(eta)); see integral.pxi
    vec[BLOCK] k
    vec[BLOCK] n
    vec[BLOCK] shift  # from mu to the mode
    vec[BLOCK] cumulant  # the mean of A(eta), which is minus the derivative of log I in n


cdef struct Block:
    Py_ssize_t size
    Py_ssize_t segment_size  # in vectors, over all of its blocks
    Rows y  # the columns that the family's Python class laid out
    vec[BLOCK] mu
    vec[BLOCK] s2
    bint shared  # every row has the same s2
    bint exact  # and that s2 is 0
    bint fresh  # s2 has changed, so anything in `cache` is stale
    vec[2 * BLOCK] cache
    Py_ssize_t cached
    double mass  # how many real rows each row stands for, if rows are cross-products
    const vec* own  # the family's parameters
    Py_ssize_t own_count
    const double* constants
    bint differentiate
    bint summed  # only the sum over rows is read, so a row's value may hold its neighbours'
    Integrand integrand
    const Block* like  # if not NULL: it had the same rows and s2, so its work on those alone holds
    vec[KEPT][BLOCK] kept  # such work

    Logs out
    vec[BLOCK] g1  # the first two derivatives of log I in mu
    vec[BLOCK] g2
    vec* own_slopes  # its derivative in own parameter k is at k * BLOCK + i


ctypedef void (*Family)(Block*) noexcept nogil

cdef dict FAMILIES = {}


cdef register(str name, Family family):
    FAMILIES[name] = <size_t> family


cdef inline bint copy_integrand(Block* b) noexcept nogil:
    """Take k and n from a like block, and say whether there is one."""
    if b.like and b.like != b:
        memcpy(b.integrand.k, b.like.integrand.k, b.size * sizeof(vec))
        memcpy(b.integrand.n, b.like.integrand.n, b.size * sizeof(vec))
    return b.like != NULL


cdef inline vec row_log(const Logs* logs, Py_ssize_t i) noexcept nogil:
    return logs.part[i] + logs.power * vlog(logs.factor[i]) if logs.power else logs.part[i]


cdef vec total_log(const Logs* logs, Py_ssize_t size) noexcept nogil:
    """The sum of `row_log` over a block."""
    cdef vec[4] sums, products
    cdef Py_ssize_t i = 0, k
    fill(sums, 4, splat(0.0))
    fill(products, 4, splat(1.0))
    while i + 4 <= size:
        for k in range(4):
            sums[k] += logs.part[i + k]
            products[k] *= logs.factor[i + k]
        i += 4
    for k in range(i, size):
        sums[0] += logs.part[k]
        products[0] *= logs.factor[k]
    cdef vec total = (sums[0] + sums[1]) + (sums[2] + sums[3])
    cdef vec product = (products[0] * products[1]) * (products[2] * products[3])
    return total + logs.power * log_product(product, logs.factor, size)


cdef inline vec log_product(vec product, const vec* factors, Py_ssize_t size) noexcept nogil:
    return log_of_normal_number(product) if in_range(product) else summed_logs(factors, size)


cdef vec summed_logs(const vec* factors, Py_ssize_t size) noexcept nogil:
    """For factors whose whole product left the doubles' range: take shorter ones."""
    cdef vec product, total = splat(0.0)
    cdef Py_ssize_t i, k
    for k in range(0, size, 8):
        product = splat(1.0)
        for i in range(k, min(k + 8, size)):
            product *= factors[i]
        if in_range(product):
            total += log_of_normal_number(product)
        else:
            for i in range(k, min(k + 8, size)):
                total += vlog(factors[i])
    return total


cdef inline bint in_range(vec x) noexcept nogil:
    return all_lanes(below(splat(1e-290), x) & below(x, splat(1e290)))
