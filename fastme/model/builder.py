"""From a `Dataset` to a `Model`: check it, declare its parameters, and lay out its rows."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastme.exceptions import InputError
from fastme.families.base import Setting, Spread
from fastme.families.outcome import Outcome
from fastme.model import cluster_rule, node_rule, offsets, selection, unknowns
from fastme.model.attenuation import Regression
from fastme.model.basis import OFFSET
from fastme.model.cells import Cells, find_cells
from fastme.model.checks import check_dataset
from fastme.model.cluster_checks import refuse_unsupported
from fastme.model.cluster_defaults import cluster_warnings, with_cluster_defaults
from fastme.model.coefficients import add_coefficients
from fastme.model.contrast import flatten_in_contrast
from fastme.model.curve_priors import add_curve_priors
from fastme.model.dataset import Dataset
from fastme.model.error_parameters import ErrorParameters, add_errors, rough_errors
from fastme.model.few_clusters import Anchor, add_levels, needs_anchor, stretch_coefficients
from fastme.model.model import Model
from fastme.model.random_effects import RandomEffects, add_random_effects
from fastme.model.rough import Groundwork
from fastme.model.settling import first_fit
from fastme.model.shape import add_shape
from fastme.model.spreads import add_spreads, by_stratum
from fastme.model.summing import choose_summed
from fastme.model.wiring import blur_of, effects, intercept_correction, lay_out
from fastme.parameters.tape import Expr, Value, exp, maximum
from fastme.parameters.transforms import Parameters
from fastme.sampling.mode import find_mode

MAX_COMPONENTS = 10


def build_model(
    dataset: Dataset, priors: Mapping[str, Any] | None = None, components: int = 1
) -> Model:
    """Check that the model is identified, and lay out its posterior."""
    if components > MAX_COMPONENTS:
        raise InputError(
            f"exposure_components is {components}; the limit is {MAX_COMPONENTS}. Try 2 or 3."
        )
    if components > 1 and not dataset.measurement.classical:
        raise InputError(
            "exposure_components describes the true values of noisy continuous covariates, and "
            "errors has none that need it. Leave it out."
        )
    refuse_unsupported(dataset, components)
    ground = Groundwork.of(dataset := with_cluster_defaults(dataset))
    warnings = [*check_dataset(ground), *cluster_warnings(ground)]
    notes = []
    if offsets.is_in_doubt(ground):
        if is_outcome := offsets.ends_at_event(ground):
            ground = replace(ground, unrelated=ground.basis.keys.index(OFFSET))
        notes.append(offsets.choice_in_words(str(dataset.offset_name), is_outcome))
    if summed := choose_summed(ground, components):
        ground = replace(ground, dataset=replace(dataset, summed=summed))
    ground = _with_outcome(ground, dataset.family.prepare(dataset.y, _setting(ground, warnings)))
    assemble = partial(_assemble, *find_cells(ground), components, warnings, notes)
    is_anchored, with_nodes = needs_anchor(dataset.clusters), rule_for(dataset).with_nodes
    if not (ground.dataset.y.is_provisional or is_anchored):
        return with_nodes(assemble(ground, priors))
    first = assemble(ground, None)
    mode, settled = find_mode(first.density(), first.search_start()), first.dataset.y
    if settled.is_provisional:
        settled = dataset.family.settle(settled, first_fit(first, mode.centre))
    if settled is first.dataset.y and not (priors or is_anchored):
        return with_nodes(replace(first, start=mode.centre))
    anchor = Anchor.of(first, mode) if is_anchored else None
    del first  # its copy of the rows
    model = assemble(_with_outcome(ground, settled), priors, anchor)
    is_alike = not (priors or is_anchored)  # in its coordinates
    return with_nodes(replace(model, start=mode.centre) if is_alike else model)


def rule_for(dataset: Dataset) -> Any:
    """The module that chooses its nodes, checks them, refines them, and warns of them."""
    return cluster_rule if dataset.clusters else node_rule


def _setting(ground: Groundwork, warnings: list[str]) -> Setting:
    def has_mean() -> bool:
        if is_chosen := selection.is_chosen_by_outcome(ground):
            warnings.append(selection.WARNING)
        return not is_chosen

    dataset, measurement = ground.dataset, ground.dataset.measurement
    offset = np.zeros(()) if dataset.offset is None else dataset.offset - dataset.offset.mean()
    is_noisy, is_misclassified = bool(measurement.names), measurement.discrete is not None
    robust = dataset.robust
    if clusters := dataset.clusters:  # an effect for each row is itself a free spread
        is_noisy, robust = True, robust and clusters.main.count < dataset.rows
    kinds = is_noisy, is_misclassified, dataset.summed is not None
    return Setting(robust, *kinds, has_mean, offset, ground.measured_columns, ground.measured_names)


def _with_outcome(ground: Groundwork, outcome: Outcome) -> Groundwork:
    if outcome is ground.dataset.y:
        return ground
    outcome = replace(outcome, original=ground.dataset.y.as_read)
    return replace(ground, dataset=replace(ground.dataset, outcome=outcome))


def _assemble(
    cells: Cells,
    codes: np.ndarray,
    components: int,
    warnings: list[str],
    notes: list[str],
    ground: Groundwork,
    priors: Mapping[str, Any] | None,
    anchor: Anchor | None = None,
) -> Model:
    dataset = ground.dataset
    parameters = Parameters(priors, dataset.columns.names)
    random = add_random_effects(parameters, ground, anchor.loadings if anchor else {})
    if random and anchor:
        stretch_coefficients(parameters, random, ground, anchor)
    early = len(parameters.declared)
    regression, errors = _declare(parameters, ground, components)
    spreads = add_spreads(parameters, regression, errors, cells)
    shape = None
    if dataset.summed and dataset.summed.is_skewed:
        shape = add_shape(parameters, dataset.measurement.latents[dataset.summed.latent].name)
    levels = add_levels(parameters, random, anchor) if random else []
    layout, slots = lay_out(parameters, regression, errors, spreads, shape, random, levels)

    declared, spread = parameters.declared, Spread(blur=blur_of(regression))
    of_effects, after = declared[:early], early + len(regression.coefficients) + len(regression.own)
    declared = [*declared[early:after], *of_effects, *declared[after:]]
    of_family = dataset.family.derived(regression.own, dataset.y, spread)
    of_outcome = [(parameters.unique(name), value) for name, value in of_family]
    shown = [*((p.label, p.reported) for p in declared), *of_outcome, *parameters.derived]
    shown += [*by_stratum(regression, spreads, codes), *_derived(regression, errors, random)]
    for name, count in Counter(name for name, _ in shown).items():
        if count > 1:
            raise InputError(f"Two parameters would be named {name!r}. Rename that column.")
    mixed = [
        [p.label for p in declared if p.component == c] + [f"weight [{c + 1}]"]
        for c in range(components if components > 1 else 0)
    ]
    dirichlet = {names[-1]: f"Dirichlet({unknowns.COMPONENT_CONCENTRATION:g})" for names in mixed}
    regressed = {j for of in regression.exposure.slopes for j, slope in enumerate(of) if slope}
    model = Model(
        dataset=dataset,
        layout=layout,
        slots=slots,
        basis=ground.basis,
        strata=ground.strata,
        cells=cells,
        effects=effects(regression),
        regressors=[name for j, name in enumerate(ground.basis.names) if j in regressed],
        column_means=ground.outcome.means,
        column_scales=ground.outcome.scales,
        start=np.array(parameters.start),
        names=[name for name, _ in shown],
        report=parameters.tape.compile([value for _, value in shown]),
        priors={p.label: parameters.words(p) for p in declared} | dirichlet | parameters.joint,
        coefficients=[p.name for p in regression.coefficients.values()],
        family_parameters=[*(p.name for p in regression.own), *dict(of_outcome)],
        random_effects=[p.name for p in of_effects if " ~ " not in p.name],
        spread_slopes=spreads.slopes,
        components=mixed,
        warnings=warnings,
        allowances=notes + parameters.allowances,
    )
    model = model.laid_out(model.sorter(dataset, ground.z, codes))
    return cluster_rule.guessed(model) if random else model


def _declare(
    parameters: Parameters, ground: Groundwork, components: int
) -> tuple[Regression, ErrorParameters]:
    """In the order in which users read them."""
    dataset, roughs = ground.dataset, rough_errors(ground, components)
    # Priors on the corrected values would tilt an error that the data say nothing of.
    parameters.defaults_on_sampled = components == 1 and not all(s.dof for s in ground.sizes)
    fit = ground.outcome.fit
    if dataset.family.has_baseline:
        fit = replace(fit, level_stretch=ground.outcome.level_stretch)
    regression = Regression(
        ground,
        add_coefficients(parameters, ground),
        dataset.family.add_parameters(parameters, dataset.y, fit),
        unknowns.add_exposure(parameters, ground, [r.variance for r in roughs], components),
    )
    errors = add_errors(regression, parameters, roughs)
    flatten_in_contrast(parameters, regression, errors)
    add_curve_priors(parameters, regression)
    if (intercept := dataset.columns.intercept) in regression.coefficients:
        regression.coefficients[intercept].correction = intercept_correction(regression)
    return regression, errors


def _derived(
    regression: Regression, errors: ErrorParameters, random: RandomEffects | None
) -> Iterator[tuple[str, Value]]:
    """A mixture's weights, and the reliability of a single reading where none was stated."""
    ground, exposure = regression.ground, regression.exposure
    if len(exposure.log_weights) > 1:
        yield from ((f"weight [{c}]", exp(w)) for c, w in enumerate(exposure.log_weights, 1))
    for k, x in enumerate(ground.dataset.measurement.classical):
        known = np.broadcast_to(ground.dataset.measurement.covariance(x.name), x.readings[0].shape)
        bars = known[(known > 0) & ~np.isnan(x.readings[0])]
        if len(bars) or 0 < ground.sizes[k].dof < math.inf:
            typical = float(np.median(bars)) / x.scale**2 if len(bars) else 0.0
            variance = unknowns.true_variance(exposure, k, ground.strata, ground.basis.factor)
            variance += random.variance(1 + k) if random else 0.0
            first = errors.latent.index(k)
            error = errors.covariance[first][first] + typical
            if (summed := ground.dataset.summed) and summed.latent == k and summed.has_floor:
                variance = maximum(1 - error, 0.0)  # the exposure is of its log: use the readings'
            if isinstance(variance, Expr):
                yield f"reliability({x.name})", variance / (variance + error)
