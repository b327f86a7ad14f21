# Elementary and special functions on whole vectors, since libm's take one double at a time.

cdef inline void split_exp(
    vec x, bint precise, bits* exponent, vec* even, vec* odd
) noexcept nogil:
    """Write exp(x) as 2^n (even + odd), by Taylor's series of cosh and sinh of the remainder.

    Adding `exponent` to a double's bits multiplies it by 2^n.
    """
    # Adding 1.5 * 2^52 rounds to a whole number, and leaves it in the lowest bits.
    cdef vec n = x * 1.4426950408889634 + 6755399441055744.0
    exponent[0] = as_bits(n) << 52
    n = n - 6755399441055744.0
    cdef vec r = x - n * 0.6931471805599453
    if precise:
        r = r - n * 2.3190468138462996e-17
    cdef vec rr = r * r, c = splat(1.0 / 40320), s = splat(1.0 / 362880)
    if precise:
        c = c + rr * (1.0 / 3628800 + rr * (1.0 / 479001600))
        s = s + rr * (1.0 / 39916800)
    even[0] = 1.0 + rr * (1.0 / 2 + rr * (1.0 / 24 + rr * (1.0 / 720 + rr * c)))
    odd[0] = r * (1.0 + rr * (1.0 / 6 + rr * (1.0 / 120 + rr * (1.0 / 5040 + rr * s))))


cdef inline vec vexp(vec x) noexcept nogil:
    """exp(x), saturating near the ends of the doubles' range."""
    cdef bits exponent
    cdef vec even, odd
    split_exp(at_most(at_least(x, -707.0), 709.0), True, &exponent, &even, &odd)
    return from_bits(as_bits(even + odd) + exponent)


cdef inline vec quick_exp(vec x) noexcept nogil:
    """exp(x) to a relative 1e-11, for x below 700."""
    cdef bits exponent
    cdef vec even, odd
    split_exp(at_least(x, -600.0), False, &exponent, &even, &odd)
    return from_bits(as_bits(even + odd) + exponent)


cdef inline void twice_cosh_sinh(vec x, vec* cosh2, vec* sinh2) noexcept nogil:
    """exp(x) + exp(-x) and exp(x) - exp(-x), for |x| below 700, at about the cost of one exp."""
    cdef bits exponent
    cdef vec even, odd
    split_exp(x, False, &exponent, &even, &odd)
    cdef vec up = from_bits(as_bits(even + odd) + exponent)
    cdef vec down = from_bits(as_bits(even - odd) - exponent)
    cosh2[0] = up + down
    sinh2[0] = up - down


cdef inline vec log_of_normal_number(vec x) noexcept nogil:
    """log(x) for x that is positive, finite and not subnormal."""
    # x = 2^n m with m near 1; then log m = 2 atanh((m - 1) / (m + 1)).
    cdef bits exponent = as_bits(x * 1.4142135623730951) >> 52
    cdef vec n = from_bits(exponent | as_bits(splat(4503599627370496.0))) - 4503599627371519.0
    cdef vec scale = from_bits(exponent << 52)
    cdef vec f = (x - scale) / (x + scale), ff = f * f, f4 = ff * ff
    cdef vec low = 2.0 + f4 * (2.0 / 5 + f4 * (2.0 / 9 + f4 * (2.0 / 13 + f4 * (2.0 / 17))))
    cdef vec high = 2.0 / 3 + f4 * (2.0 / 7 + f4 * (2.0 / 11 + f4 * (2.0 / 15 + f4 * (2.0 / 19))))
    return n * 0.6931471805599453 + f * (low + ff * high)


cdef inline vec vlog(vec x) noexcept nogil:
    cdef vec value = choose(below(x, splat(5e307)), log_of_normal_number(x), x * INFINITY)
    value = choose(below(x, splat(2.3e-308)), splat(-INFINITY), value)
    return choose(negative(x), splat(NAN), value)


cdef inline vec rough_log(vec x) noexcept nogil:
    """log(x) to 0.06, exact at powers of two: a double's bits are nearly its logarithm."""
    cdef vec leading = from_bits((as_bits(x) >> 12) | as_bits(splat(4096.0)))
    return (leading - 5119.0) * 0.6931471805599453


cdef inline vec rough_exp(vec x) noexcept nogil:
    """The inverse of `rough_log`, for x below 700."""
    return from_bits(as_bits(at_least(x, -700.0) * 1.4426950408889634 + 5119.0) << 12)


cdef inline void normal_pair(vec u, vec v, vec* first, vec* second) noexcept nogil:
    """Two standard normals from two uniforms on (0, 1), by Box and Muller's transform."""
    cdef vec radius = root(-2.0 * log_of_normal_number(u))
    cdef vec x = (v - 0.5) * 1.5707963267948966, xx = x * x  # a quarter of the angle
    cdef vec sine = splat(1.0), cosine
    cdef int k
    for k in range(7, 0, -1):
        sine = 1.0 - xx * (1.0 / (2 * k * (2 * k + 1))) * sine
    sine = x * sine
    cosine = root(1.0 - sine * sine)
    for k in range(2):
        sine, cosine = 2.0 * sine * cosine, 1.0 - 2.0 * sine * sine
    first[0], second[0] = radius * sine, radius * cosine


cdef inline void expit_pair(vec x, vec* p, vec* q) noexcept nogil:
    """p = 1 / (1 + exp(-x)) and q = 1 - p, each to full relative precision."""
    cdef vec tail = vexp(-magnitude(x)), most = inverse(1.0 + tail)
    p[0] = choose(negative(x), tail * most, most)
    q[0] = choose(negative(x), most, tail * most)


cdef inline vec softplus(vec x) noexcept nogil:
    """log(1 + exp(x))."""
    return at_least(x, 0.0) + log_of_normal_number(1.0 + vexp(-magnitude(x)))


# (z + 5) times Mills' ratio at z >= 0, as a polynomial in (z - 5) / (z + 5), highest power
# first. It is mpmath's chebyfit on [-1, 1].
cdef double[21] MILLS = [
    1.2912874213654849e-08, -5.9226128658589914e-09, -1.4573727205857554e-07,
    7.476919614349497e-08, 1.0573006226025633e-06, -8.10888036367098e-07,
    -6.9179805616112204e-06, 9.956429010606643e-06, 4.180171633069977e-05,
    -0.0001247270507920554, -0.00014882918529688415, 0.0013658565999337816,
    -0.001999962677058995, -0.007503282358809736, 0.052125502482600936,
    -0.17325473413322579, 0.4136447157294455, -0.7859110755444265,
    1.2415470615739104, -1.6678665951889888, 1.9280810471531578,
]


cdef inline vec mills_ratio(vec size, vec scale) noexcept nogil:
    """Phi(-size) / phi(size). `scale` is 1 / (size + 5)."""
    cdef vec t = (size - 5.0) * scale, tt = t * t, even = splat(MILLS[0]), odd = splat(MILLS[1])
    cdef int k
    for k in range(2, 20, 2):  # two chains, to halve the latency
        even, odd = even * tt + MILLS[k], odd * tt + MILLS[k + 1]
    return (even * tt + MILLS[20] + odd * t) * scale


cdef inline void normal_cdf(vec z, vec* part, vec* factor, vec* hazard) noexcept nogil:
    """Phi(z) as exp(part) * factor, and phi(z) / Phi(z)."""
    cdef vec size = magnitude(z), mills = mills_ratio(size, inverse(size + 5.0))
    cdef vec density = choose(negative(z), splat(1.0), vexp(-0.5 * z * z)) * 0.3989422804014327
    part[0] = choose(negative(z), -0.5 * z * z, splat(0.0))
    factor[0] = choose(negative(z), density * mills, 1.0 - density * mills)
    hazard[0] = density / factor[0]


cdef inline void log_gamma(vec x, vec* value, vec* digamma) noexcept nogil:
    """log Gamma(x) less log(2 pi) / 2, and its derivative: Stirling's series at x + 10."""
    cdef vec product = x, slope = splat(1.0)
    cdef int k
    for k in range(1, 10):
        slope = slope * (x + <double> k) + product
        product = product * (x + <double> k)
    x = x + 10.0
    cdef vec log_x = vlog(x), r = inverse(x), rr = r * r
    value[0] = (x - 0.5) * log_x - x - vlog(product) + r * (
        1.0 / 12 - rr * (1.0 / 360 - rr * (1.0 / 1260 - rr * (1.0 / 1680 - rr * (1.0 / 1188))))
    )
    digamma[0] = log_x - 0.5 * r - slope / product - rr * (
        1.0 / 12 - rr * (1.0 / 120 - rr * (1.0 / 252 - rr * (1.0 / 240 - rr * (1.0 / 132))))
    )
