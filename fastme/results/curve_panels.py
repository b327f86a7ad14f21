"""A curve in the printout: its height at a few values, and the evidence that it bends."""

import re
from collections.abc import Iterator

import numpy as np

from fastme.exceptions import InputError
from fastme.model.dataset import Dataset
from fastme.results.curves import Section, against_line, curve
from fastme.results.report import Panel, figures
from fastme.results.view import View

SHARES = (0.05, 0.25, 0.75, 0.95)
MOST_LEVELS = 4
SPLINE = re.compile(r"(ns|bs|cr|cs|cc)\(")


def spline_columns(dataset: Dataset) -> dict[str, str]:
    """From each coefficient that means nothing alone to its spline's variable."""
    formula, columns = dataset.formula, dataset.columns
    return {
        columns.names[j]: variables[0]
        for term, indices in columns.spec.term_indices.items()
        for factor in term.factors
        if SPLINE.match(factor.expr)
        and len(variables := formula.factors[factor.expr].variables) == 1
        for j in indices
    }


def curved_variables(dataset: Dataset) -> list[str]:
    """Those with a spline; and a noisy one that has several columns, not all of them straight."""
    found, columns = list(spline_columns(dataset).values()), dataset.columns
    if columns.curve and sum(k == columns.curve.latent for _, k in columns.slopes) > 1:
        found.insert(0, columns.curve.variable.name)
    try:
        return [Section.of(dataset, name).variable for name in dict.fromkeys(found)]
    except InputError:  # some term depends on the other rows
        return []


def evidence(view: View) -> dict[str, float]:
    found = {name: against_line(view, name) for name in curved_variables(view.dataset)}
    return {name: p for name, p in found.items() if p is not None}


def evidence_in_words(name: str, p: float) -> str:
    verdict = "strong" if p < 0.001 else "some" if p < 0.05 else "no clear"
    size = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    return f"There is {verdict} evidence against a straight line in {name} ({size})."


def panels(view: View) -> Iterator[Panel]:
    dataset = view.dataset
    ratio, count = dataset.family.link.ratio, 6 if view.contrast else 3
    for name in curved_variables(dataset):
        section = Section.of(dataset, name)
        values = section.quantiles([*SHARES, 0.5])
        digits = 1 - int(np.floor(np.log10(np.ptp(values) or 1)))
        *at, reference = (
            np.round(values, digits + 1)
            if values.min() > 10.0**-digits or values.min() < 0
            else values
        )
        partners = {other: Section.of(dataset, other).levels for other in section.partners}
        by = next(
            (n for n, levels in partners.items() if 0 < len(levels or ()) <= MOST_LEVELS), None
        )
        table, rows = curve(view, name, np.unique(at), reference, by, 0.95, bool(ratio)), []
        for key, cells in zip(table.index, table.to_numpy()[:, :count], strict=True):
            label = f"{by} = {key[0]}, {name} = {key[1]:.6g}" if by else f"{name} = {key:.6g}"
            spread = min((cells[2] - cells[1]) / 4, cells[0] if ratio else np.inf)
            rows.append([label, *(c.replace("nan", "-") for c in figures(cells.tolist(), spread))])
        title = f"{(ratio or 'change').capitalize()} against {name} = {reference:.6g}"
        yield Panel(title, ["median", "2.5%", "97.5%", "naive", "2.5%", "97.5%"][:count], rows)
