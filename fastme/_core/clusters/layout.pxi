# The C mirror of likelihood.cluster_layout, which says what each field means.

cdef struct Loading:
    int predictor
    int column
    int slot
    int axis


cdef struct Effect:
    int predictor
    int column
    int slot


cdef struct Membership:
    const int* cluster  # NULL for rows that are independent
    const int* ends
    bint is_one_each
    const Loading* loadings
    Py_ssize_t loading_count
    const Effect* effects
    Py_ssize_t effect_count
    const double* given


cdef struct Quadrature:
    Py_ssize_t axes
    Py_ssize_t spanned
    Py_ssize_t count
    const double* nodes
    const double* log_weights
    const double* simplex
    bint is_exact


cdef mirror_membership(Membership* m, membership):
    m.cluster, m.ends = ints(membership.cluster), ints(membership.ends)
    m.is_one_each = membership.is_one_each
    m.loadings = <const Loading*> ints(membership.loadings.reshape(-1))
    m.effects = <const Effect*> ints(membership.effects.reshape(-1))
    m.loading_count, m.effect_count = len(membership.loadings), len(membership.effects)
    m.given = doubles(membership.given.reshape(-1))


cdef mirror_quadrature(Quadrature* q, quadrature):
    q.axes, q.is_exact = quadrature.axes, quadrature.is_exact
    q.count, q.spanned = quadrature.nodes.shape
    q.nodes, q.log_weights = doubles(quadrature.nodes.reshape(-1)), doubles(quadrature.log_weights)
    q.simplex = doubles(quadrature.simplex.reshape(-1))
