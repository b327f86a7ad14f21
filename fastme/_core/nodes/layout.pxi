# The C mirror of likelihood.layout.Nodes, which says what each field means.

cdef enum Source:  # the columns of its table
    POSITION
    PLACE
    LOG_WIDTH
    RELATIVE
    STEP
    FIRST_FUNCTION


cdef struct Mark:
    int value
    int minus
    int plus
    int variance
    int shift
    int side


cdef struct Nodes:
    const double* table
    Py_ssize_t count  # the last has no weight, and pads the rows that have fewer than others
    Py_ssize_t most  # on one row; 0 for a segment that has no nodes
    Py_ssize_t latent
    bint is_exact
    Py_ssize_t shape
    Py_ssize_t products
    Py_ssize_t curves
    Py_ssize_t curve_count
    const double* scales
    const int* groups
    Py_ssize_t group_count
    Py_ssize_t first_column
    const Mark* marks
    Py_ssize_t mark_count
    Py_ssize_t stride  # vectors to a node, once the table is evaluated


cdef mirror_nodes(Nodes* n, nodes):
    n.table, n.count, n.most = doubles(nodes.table.reshape(-1)), len(nodes.table), nodes.most
    n.is_exact = nodes.is_exact
    n.latent, n.shape, n.products = nodes.latent, nodes.shape, nodes.products
    n.curves, n.curve_count = nodes.curves, len(nodes.groups)
    n.scales, n.groups = doubles(nodes.scales.reshape(-1)), ints(nodes.groups)
    n.group_count, n.first_column = 1 + nodes.groups.max(initial=0), nodes.first_column
    n.marks, n.mark_count = <const Mark*> ints(nodes.marks.reshape(-1)), len(nodes.marks)
    n.stride = <int> FIRST_TERM + len(nodes.scales) * (1 + n.group_count)


cdef enum Entry:  # of a node in the evaluated table
    AT  # its position
    SHAPED  # the value that is normal given z
    PER_UNIT
    FIRST_TERM  # then for each: the log of its mass, were it the mean; and its eta in each group
