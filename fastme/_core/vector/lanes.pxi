# Arithmetic on `vec`: as many doubles as one register holds. Cython takes it for a double, so
# + - * / work, with plain numbers too. Two things don't: `x = 1.0` and `1.0 / x`. For those,
# write `splat(1.0)` and `inverse(x)`. Every function here passes NaN through.

from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy


cdef extern from "lanes.h" nogil:
    ctypedef double vec
    ctypedef unsigned long long bits
    enum: LANES
    vec splat(double x)
    bits below(vec a, vec b)  # all ones in the lanes where a < b
    void prefetch(const double* address)
    vec lanewise_sqrt(vec x)
    vec lanewise_max(vec a, vec b)
    vec lanewise_min(vec a, vec b)


cdef union Lanes:
    vec all
    bits raw
    double[LANES] each
    unsigned long long[LANES] words


cdef inline vec load(const double* source) noexcept nogil:
    cdef vec x
    memcpy(&x, source, sizeof(vec))
    return x


cdef inline void store(double* target, vec x) noexcept nogil:
    memcpy(target, &x, sizeof(vec))


cdef inline vec load_first(const double* source, Py_ssize_t count) noexcept nogil:
    """Read `count` doubles at most, and repeat the last of them in the lanes left over."""
    cdef Lanes x
    cdef Py_ssize_t lane
    if count >= LANES:
        return load(source)
    for lane in range(LANES):
        x.each[lane] = source[min(lane, count - 1)]
    return x.all


cdef inline void store_first(double* target, vec x, Py_ssize_t count) noexcept nogil:
    if count >= LANES:
        store(target, x)
    else:
        memcpy(target, &x, count * sizeof(double))


cdef inline bits first_lanes(Py_ssize_t count) noexcept nogil:
    cdef Lanes index
    cdef Py_ssize_t lane
    for lane in range(LANES):
        index.each[lane] = lane
    return below(index.all, splat(count))


cdef inline double lane_sum(vec x) noexcept nogil:
    cdef Lanes parts
    cdef double total = 0
    cdef Py_ssize_t lane
    parts.all = x
    for lane in range(LANES):
        total += parts.each[lane]
    return total


cdef inline double lane_max(vec x) noexcept nogil:
    """The largest lane that isn't NaN."""
    cdef Lanes parts
    cdef double top = -INFINITY
    cdef Py_ssize_t lane
    parts.all = x
    for lane in range(LANES):
        top = parts.each[lane] if parts.each[lane] > top else top
    return top


cdef inline bint all_lanes(bits mask) noexcept nogil:
    cdef Lanes parts
    cdef unsigned long long every = 1
    cdef Py_ssize_t lane
    parts.raw = mask
    for lane in range(LANES):
        every &= parts.words[lane]
    return every


cdef inline bits as_bits(vec x) noexcept nogil:
    cdef Lanes parts
    parts.all = x
    return parts.raw


cdef inline vec from_bits(bits raw) noexcept nogil:
    cdef Lanes parts
    parts.raw = raw
    return parts.all


cdef inline vec choose(bits mask, vec chosen, vec otherwise) noexcept nogil:
    return from_bits((mask & as_bits(chosen)) | (~mask & as_bits(otherwise)))


cdef inline bits negative(vec x) noexcept nogil:
    return below(x, splat(0.0))


cdef inline vec larger(vec other, vec x) noexcept nogil:
    """The maximum; `x` where either is NaN."""
    return lanewise_max(other, x)


cdef inline vec smaller(vec other, vec x) noexcept nogil:
    return lanewise_min(other, x)


cdef inline vec at_least(vec x, double floor) noexcept nogil:
    return larger(splat(floor), x)


cdef inline vec at_most(vec x, double ceiling) noexcept nogil:
    return smaller(splat(ceiling), x)


cdef inline vec magnitude(vec x) noexcept nogil:
    return from_bits(as_bits(x) & ~as_bits(splat(-0.0)))


cdef inline vec inverse(vec x) noexcept nogil:
    return splat(1.0) / x


cdef inline vec root(vec x) noexcept nogil:
    return lanewise_sqrt(x)


cdef inline void fill(vec* target, Py_ssize_t count, vec x) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[i] = x


cdef class Arena:
    """Aligned, zeroed scratch memory, which lives as long as this object."""

    cdef list chunks

    def __cinit__(self):
        self.chunks = []

    cdef void* take(self, size_t size) except NULL:
        cdef bytearray chunk = bytearray(size + 64)
        self.chunks.append(chunk)
        return <void*> ((<size_t> <char*> chunk + 63) & ~(<size_t> 63))

    cdef vec* vectors(self, size_t count) except NULL:
        return <vec*> self.take(count * sizeof(vec))
