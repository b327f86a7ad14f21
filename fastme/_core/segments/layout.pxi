# The C mirror of likelihood.layout, which says what each field means.

cdef struct Term:
    const double* data
    const double* anchor
    Py_ssize_t mean
    Py_ssize_t covariance
    Py_ssize_t log_weight
    Py_ssize_t level


cdef struct Model
cdef struct Segment

ctypedef vec (*Sum)(const Model*, const Segment*) noexcept nogil
ctypedef double[:, :, :, ::1] Fields  # see describe.pxi
ctypedef void (*Describe)(const Model*, const Segment*, Fields, Py_ssize_t) noexcept nogil


cdef struct Kind:  # a way through a segment's rows
    Sum value  # their log likelihood
    Sum gradient  # the same, with its derivatives added to the model's adjoints
    Describe describe
    bint reads_in_bursts  # which the processor can't see coming


cdef dict KINDS = {}


cdef register_kind(str name, Kind kind):
    KINDS[name] = (<char*> &kind)[:sizeof(Kind)]


cdef struct Segment:
    Py_ssize_t rows
    Py_ssize_t width  # the number of columns
    Py_ssize_t stride
    double mass
    Family family  # NULL where only the measurements count
    Py_ssize_t own
    bint by_mean
    Link link  # if by its mean
    Kind kind
    bint shared_errors
    bint shared_slopes
    bint exact
    bint crossed
    Py_ssize_t readings
    const int* latent
    const int* shift
    const int* error
    const int* known_column
    const double* known_value
    Py_ssize_t term_count
    Term* terms
    Py_ssize_t fan  # the workspaces that they fill: one each, or one for each node
    Nodes nodes
    Membership membership
    Segment* members
    Py_ssize_t member_count


cdef struct Workspace:  # one term's share of a block of rows
    Block outcome
    Marginal marginal
    Logs measurement
    vec[BLOCK] weight  # the term's posterior probability; 0 past the last row


cdef struct Model:
    Py_ssize_t columns
    Py_ssize_t latents
    Py_ssize_t extras
    Py_ssize_t coefficients
    Py_ssize_t slopes
    Py_ssize_t prevalence
    Py_ssize_t levels
    const vec* value  # the tape's slots
    vec* adjoint
    bint rows_in_lanes
    bint differentiate
    bint apart  # each row's own value is wanted
    Workspace* spaces  # a fan of them, and one more
    vec* predictors
    vec* seeds
    vec* row_work
    vec* folded  # coefficients on a segment's columns
    vec* score
    vec* table  # of a segment's nodes
    vec* table_adjoint
    Quadrature quadrature
    vec* exposed  # see `expose`
    vec* cluster_work


cdef const int* ints(const int[::1] values) except? NULL:
    return &values[0] if values.shape[0] else NULL


cdef const double* doubles(const double[::1] values) except? NULL:
    return &values[0] if values.shape[0] else NULL


cdef mirror_segment(Segment* s, segment, Arena arena):
    """Point into the segment's arrays, which the caller keeps alive."""
    cdef Py_ssize_t t
    s.rows, s.mass = segment.rows, segment.mass
    s.kind = (<Kind*> <char*> KINDS[segment.kind])[0]
    s.fan, s.member_count = segment.fan, len(segment.members)
    if segment.members:
        s.members = <Segment*> arena.take(s.member_count * sizeof(Segment))
        for t, member in enumerate(segment.members):
            mirror_segment(&s.members[t], member, arena)
        return
    s.width, s.stride = segment.terms[0].data.shape
    s.family = <Family> <size_t> (FAMILIES[segment.family] if segment.family else 0)
    s.own, s.by_mean = segment.own, segment.link is not None
    if s.by_mean:
        s.link = (<Link*> <char*> LINKS[segment.link])[0]
    s.exact, s.crossed = segment.exact, segment.crossed
    s.shared_errors, s.shared_slopes = segment.shared_errors, segment.shared_slopes
    s.readings, s.latent = len(segment.latent), ints(segment.latent)
    s.shift, s.error = ints(segment.shift), ints(segment.error)
    s.known_column, s.known_value = ints(segment.known_column), doubles(segment.known_value)
    s.term_count = len(segment.terms)
    if segment.membership:
        mirror_membership(&s.membership, segment.membership)
    if segment.nodes:
        mirror_nodes(&s.nodes, segment.nodes)
    s.terms = <Term*> arena.take(s.term_count * sizeof(Term))
    for t, term in enumerate(segment.terms):
        s.terms[t] = Term(
            doubles(term.data.reshape(-1)), doubles(term.anchor),
            term.mean, term.covariance, term.log_weight, term.level,
        )


cdef mirror_model(Model* model, const Segment* segments, layout, Tape tape, Arena arena):
    """Copy the layout's sizes, and take all the scratch that an evaluation will need."""
    cdef Py_ssize_t t, table = 0, terms = 1 + max([s.fan for s in layout.segments], default=1)
    cdef Py_ssize_t readings = max([s.most_readings for s in layout.segments], default=0)
    cdef Block* block
    model.columns, model.latents, model.extras = layout.columns, layout.latents, layout.extras
    model.coefficients, model.slopes = layout.coefficients, layout.slopes
    model.prevalence, model.levels = layout.prevalence, layout.levels
    model.value, model.adjoint = tape.slots, tape.adjoints
    model.predictors = arena.vectors(predictor_count(model) * BLOCK)
    model.seeds = arena.vectors(max(predictor_count(model), 2 * (model.levels - 1)) * BLOCK)
    model.row_work = arena.vectors(row_work_size(readings, model.latents))
    model.folded = arena.vectors(model.columns + readings)
    model.score = arena.vectors(model.columns + readings)
    for t in range(len(layout.segments)):
        table = max(table, segments[t].nodes.count * segments[t].nodes.stride)
    model.table, model.table_adjoint = arena.vectors(table), arena.vectors(table)
    model.exposed = arena.vectors(model.latents * (2 + model.latents) * BLOCK * layout.is_clustered)
    if layout.is_clustered:
        mirror_quadrature(&model.quadrature, layout.quadrature)
        take_cluster_work(model, segments, len(layout.segments), arena)
    model.spaces = <Workspace*> arena.take(terms * sizeof(Workspace))
    for t in range(terms):
        block = &model.spaces[t].outcome
        block.own_count = layout.own_count
        block.own_slopes = arena.vectors(block.own_count * BLOCK)
        block.constants = doubles(layout.family_constants)
