"""The posterior of equation 6 of Baba and Moala (2012), where both error variances are known."""

from libc.math cimport exp, fabs, log, log1p

from fastme._core.density cimport Density


cdef class EqualVariances(Density):
    """A density of log |beta K| and, unless `low == high`, the logit of K's place in its range.

    The residual variance pins down the size of beta K but not its sign, which can make two
    distant modes. Summing over the sign leaves one; the caller draws the sign afterwards.
    """

    cdef double slope, sxx, rss, degrees, error_var, low, width

    def __init__(self, line, double error_var, double low, double high):
        self.slope, self.sxx, self.rss = fabs(line.slope), line.sxx, line.rss
        self.degrees, self.error_var = line.degrees, error_var
        self.low, self.width = low, high - low
        self.dimension = 2 if high > low else 1
        self.has_gradient = True

    cdef void values(
        self, const double* points, Py_ssize_t stride, Py_ssize_t count, double* out
    ) noexcept nogil:
        cdef double point[2]
        cdef double unused[2]
        cdef Py_ssize_t i, j
        for j in range(count):
            for i in range(self.dimension):
                point[i] = points[i * stride + j]
            out[j] = self.value_and_gradient(point, unused)

    cdef double value_and_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef double logit = point[1] if self.dimension == 2 else 0
        cdef double size = exp(point[0]), place = 1 / (1 + exp(-logit))
        cdef double reliability = self.low + self.width * place
        cdef double excess = self.error_var * size * size / reliability
        cdef double variance = self.error_var + excess
        cdef double misfit = (self.rss + self.sxx * (size - self.slope) ** 2) / (2 * variance)
        # The other sign is less likely by a factor exp(-gap).
        cdef double gap = 2 * self.sxx * size * self.slope / variance, odds = exp(-gap)
        cdef double pull = gap * odds / (1 + odds)
        cdef double by_log_excess = (misfit + pull - 0.5 * self.degrees) * excess / variance

        gradient[0] = (
            2 * by_log_excess - self.sxx * size * (size - self.slope) / variance - pull + 1
        )
        if self.dimension == 2:
            gradient[1] = (
                1 - 2 * place - (by_log_excess + 1) * self.width * place * (1 - place) / reliability
            )
        cdef double log_jacobian = (
            point[0] - log(reliability) - fabs(logit) - 2 * log1p(exp(-fabs(logit)))
        )
        return log1p(odds) - misfit - 0.5 * self.degrees * log(variance) + log_jacobian
