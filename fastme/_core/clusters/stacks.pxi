# Small vectors and matrices, one for each of many clusters. A stack keeps each entry's values
# together, n vectors of them, so that every loop runs over the clusters.

cdef struct Sizes:
    Py_ssize_t size  # of a vector
    Py_ssize_t n


cdef inline Py_ssize_t lower(Sizes s, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Where a symmetric matrix keeps an entry."""
    return (max(a, b) * s.size + min(a, b)) * s.n


cdef inline void copy(vec* out, const vec* source, Py_ssize_t n) noexcept nogil:
    memcpy(out, source, n * sizeof(vec))


cdef inline void add_multiple(vec* out, double times, const vec* a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] += times * a[j]


cdef inline void add_product(
    vec* out, double times, const vec* a, const vec* b, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] += times * a[j] * b[j]


cdef inline void set_product(vec* out, const vec* a, const vec* b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = a[j] * b[j]


cdef void set_inner(Sizes s, vec* out, const vec* x, const vec* y) noexcept nogil:
    cdef Py_ssize_t a
    set_product(out, x, y, s.n)
    for a in range(1, s.size):
        add_product(out, 1.0, x + a * s.n, y + a * s.n, s.n)


cdef void add_applied(
    Sizes s, vec* out, double times, const vec* symmetric, const vec* x
) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(s.size):
        for b in range(s.size):
            add_product(out + a * s.n, times, symmetric + lower(s, a, b), x + b * s.n, s.n)


cdef void factorise(Sizes s, vec* matrix) noexcept nogil:
    """Into its lower Cholesky factor L, with the inverse of each entry on the diagonal."""
    cdef Py_ssize_t a, b, k, j
    cdef vec* entry
    for a in range(s.size):
        for b in range(a + 1):
            entry = matrix + lower(s, a, b)
            for k in range(b):
                add_product(entry, -1.0, matrix + lower(s, a, k), matrix + lower(s, b, k), s.n)
            if b < a:
                set_product(entry, entry, matrix + lower(s, b, b), s.n)
        for j in range(s.n):
            entry[j] = inverse(root(entry[j]))


cdef void solve_lower(Sizes s, const vec* factor, vec* x) noexcept nogil:
    cdef Py_ssize_t a, k
    for a in range(s.size):
        for k in range(a):
            add_product(x + a * s.n, -1.0, factor + lower(s, a, k), x + k * s.n, s.n)
        set_product(x + a * s.n, x + a * s.n, factor + lower(s, a, a), s.n)


cdef void solve_upper(Sizes s, const vec* factor, vec* x) noexcept nogil:
    cdef Py_ssize_t a, k
    for a in range(s.size - 1, -1, -1):
        for k in range(a + 1, s.size):
            add_product(x + a * s.n, -1.0, factor + lower(s, k, a), x + k * s.n, s.n)
        set_product(x + a * s.n, x + a * s.n, factor + lower(s, a, a), s.n)


cdef void over_determinant(Sizes s, vec* out, const vec* factor) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(s.size):
        set_product(out, out, factor + lower(s, a, a), s.n)
