"""The logistic log likelihood, by the kernel that `fit` uses."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN

from fastme.arguments import require
from fastme.exceptions import InputError

include "arrays.pxi"
include "workers.pxi"

cdef double LARGEST = 1e100  # of a coefficient or an sd, so that squares stay finite
cdef Py_ssize_t STRIP_CELLS = 2**14  # laid out at a time, which a second-level cache holds
cdef Py_ssize_t WORK_PER_CHECK = 2**24  # cells times points, between looks for Ctrl-C


cdef class LogisticLikelihood:
    """A logistic log likelihood whose data are checked and laid out once, for repeated calls.

    Call it as `likelihood(coef, sd=None, gradient=False)`; `logistic_loglik` describes the
    arguments. It keeps its own copy of the data. Threads may share it, and it can be pickled.

    Examples
    --------
    >>> likelihood = LogisticLikelihood([[1, -2], [1, 0], [1, 3]], [0, 1, 1])
    >>> likelihood([0, 0], gradient=True)[1]
    array([0.5, 2.5])
    """

    def __cinit__(self, X, y):
        cdef cnp.ndarray covariates = floats("X", X), outcome = floats("y", y)
        cdef Table table = table_of(covariates, outcome)
        cdef Py_ssize_t lead = not (covariates[:, 0] == 1).all()
        cdef bint is_good
        self.rows, self.columns = table.rows, table.columns
        data = blank_data(self.rows, lead + self.columns + 1)
        cdef Worker worker = Worker(data, self.rows, self.columns, lead)
        with nogil:
            is_good = worker.load(&table, 0)
        if not is_good:
            refuse_rows(covariates, outcome)
        self._pool = Pool(worker)

    def __call__(self, coef, *, sd=None, bint gradient=False):
        cdef Call call = read_call(coef, sd, gradient, self.rows, self.columns)
        cdef Pool pool = <Pool> self._pool
        cdef Py_ssize_t first = 0
        if call.request.row_sd:  # the variances can't be written beside rows that threads share
            stream(pool.table(), &call.request)
            return call.result()
        while first < call.request.count:
            with nogil:
                pool.add(&call.request, first, min(call.request.count - first, <int> BATCH))
            first += BATCH
            PyErr_CheckSignals()
        return call.result()

    cdef double evaluate(self, const double* coef, double sd, double* gradient) noexcept nogil:
        cdef bint is_good = 0 <= sd <= LARGEST and all_within(LARGEST, coef, self.columns)
        cdef double value = NAN, total = 0
        cdef Request request = Request(coef, 1, sd, NULL, &total, gradient)
        cdef Py_ssize_t j
        for j in range(self.columns if gradient else 0):
            gradient[j] = 0 if is_good else NAN
        if is_good:
            (<Pool> self._pool).add(&request, 0, 1)
            value = total
        return value

    def __reduce__(self):
        cdef Worker kept = (<Pool> self._pool).first
        data = kept.data.base[kept.lead:, :self.rows]
        return type(self), (data[:self.columns].T, data[self.columns] > 0)

    def __repr__(self):
        return f"<LogisticLikelihood of {self.rows:,} rows and {self.columns:,} columns>"


def logistic_loglik(coef, X, y, *, sd=None, bint gradient=False):
    """The log likelihood of a logistic regression, summed over rows.

    For repeated calls on the same data, `LogisticLikelihood` is quicker.

    Parameters
    ----------
    coef : array_like, (columns,) or (..., columns)
        One vector of coefficients, or a stack of them.
    X : array_like, (rows, columns)
        Used as it is: for an intercept, include a column of ones.
    y : array_like, (rows,)
        0 or 1.
    sd : float or array_like, (rows,)
        Each row's linear predictor is normal around `X @ coef` with this spread, which is
        integrated out.
    gradient : bool
        Whether to return the gradient in `coef` too, with `sd` held fixed.

    Returns
    -------
    value : float, or an array with one for each vector of the stack
    gradient : numpy.ndarray with the shape of `coef`, if asked for

    Examples
    --------
    >>> X, y = [[1, -2], [1, 0], [1, 3]], [0, 1, 1]
    >>> round(logistic_loglik([0, 1], X, y), 4)
    -0.8687
    >>> logistic_loglik([[0, 0], [0, 1]], X, y, sd=1.0).round(2)
    array([-2.08, -0.93])
    """
    cdef cnp.ndarray covariates = floats("X", X), outcome = floats("y", y)
    cdef Table table = table_of(covariates, outcome)
    cdef Call call = read_call(coef, sd, gradient, table.rows, table.columns)
    if not stream(table, &call.request):
        refuse_rows(covariates, outcome)
    return call.result()


cdef bint stream(Table table, const Request* request) except -1:
    """Lay out and evaluate a strip of rows at a time. False if a row is bad."""
    cdef Py_ssize_t size = max(STRIP_CELLS // (table.columns + 3) // 256, 1) * 256
    cdef Py_ssize_t start = 0, first = 0, count, work
    cdef bint is_good = True
    cdef Worker worker
    while is_good and start < table.rows:
        worker, work = borrow(min(size, table.rows - start), table.columns), 0
        with nogil:
            while is_good and start + worker.rows <= table.rows and work < WORK_PER_CHECK:
                if first == 0 or work == 0:
                    is_good = worker.load(&table, start)
                    if request.row_sd:
                        worker.load_variances(request.row_sd + start)
                count = min(request.count - first, <int> BATCH)
                worker.add(request, first, count)
                first, work = first + count, work + (count + 1) * worker.rows * table.columns
                if first == request.count:
                    start, first = start + worker.rows, 0
        give_back(worker)
        PyErr_CheckSignals()
    return is_good


@cython.final
@cython.internal
cdef class Call:
    """One call's checked arguments and its results, which `request` points into."""

    cdef Request request
    cdef cnp.ndarray coef, sd, values, gradients
    cdef double value

    cdef object result(self):
        value = self.value if self.values is None else self.values
        return value if self.gradients is None else (value, self.gradients)


cdef Call read_call(coef, sd, bint gradient, Py_ssize_t rows, Py_ssize_t columns):
    cdef Call call = Call.__new__(Call)
    cdef Request* request = &call.request
    cdef cnp.ndarray points = cnp.PyArray_GETCONTIGUOUS(floats("coef", coef))
    if points.ndim == 0 or points.shape[points.ndim - 1] != columns:
        raise InputError(
            f"coef has shape {np.shape(points)}, but X has {columns} columns. Give one "
            "coefficient for each, along the last axis."
        )
    call.coef, request.coef, request.values = points, doubles(points), &call.value
    request.count = cnp.PyArray_SIZE(points) // columns
    if not all_within(LARGEST, request.coef, request.count * columns):
        require("coef", points, np.abs(points) <= LARGEST, f"finite, and within {LARGEST:g} of 0")
    if sd is not None:
        read_sd(call, sd, rows)
    if points.ndim > 1:
        call.values = cnp.PyArray_ZEROS(points.ndim - 1, points.shape, cnp.NPY_DOUBLE, False)
        request.values = doubles(call.values)
    if gradient:
        call.gradients = cnp.PyArray_ZEROS(points.ndim, points.shape, cnp.NPY_DOUBLE, False)
        request.gradients = doubles(call.gradients)
    return call


cdef read_sd(Call call, sd, Py_ssize_t rows):
    if isinstance(sd, float) and 0 <= <double> sd <= LARGEST:
        call.request.sd = sd
        return
    call.sd = cnp.PyArray_GETCONTIGUOUS(floats("sd", sd))
    if call.sd.ndim > 1 or (call.sd.ndim == 1 and call.sd.shape[0] != rows):
        raise InputError(
            f"sd has shape {np.shape(call.sd)}. Give one number, or one for each of {rows:,} rows."
        )
    require("sd", call.sd, (call.sd >= 0) & (call.sd <= LARGEST), f"from 0 to {LARGEST:g}")
    if call.sd.ndim:
        call.request.row_sd = doubles(call.sd)
    else:
        call.request.sd = doubles(call.sd)[0]


cdef Table table_of(cnp.ndarray X, cnp.ndarray y) except *:
    if X.ndim != 2 or X.shape[1] == 0:
        raise InputError(
            f"X has shape {np.shape(X)}. It must be (rows, columns), with at least one column."
        )
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give at least one.")
    if cnp.PyArray_SIZE(y) != X.shape[0] or y.ndim == 0 or y.shape[0] != X.shape[0]:
        raise InputError(
            f"X has {X.shape[0]:,} rows, but y has shape {np.shape(y)}. Give one outcome a row."
        )
    return Table(
        doubles(X), X.shape[0], X.shape[1], X.strides[0] // 8, X.strides[1] // 8,
        doubles(y), y.strides[0] // 8, False,
    )


cdef refuse_rows(X, y):
    require("X", X, np.isfinite(X), "finite: leave that row out")
    require("y", y, (y == 0) | (y == 1), "0 or 1")
