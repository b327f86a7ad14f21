"""A fit as ArviZ's DataTree."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import pandas as pd

import fastme
from fastme.exceptions import InputError, warn
from fastme.results.clustered import posterior_of
from fastme.results.view import View

MOST_CELLS = 20_000_000  # of the log likelihood, unless it is asked for: 160 MB
FEWEST_DRAWS = 1000
DIMENSIONS = ("chain", "draw", "row")


def container(groups: Mapping[str, Any]) -> Any:
    import xarray

    for group in groups.values():
        group.attrs.update(inference_library="fastme", inference_library_version=fastme.__version__)
    return xarray.DataTree.from_dict(dict(groups))


def posterior_group(draws: Mapping[str, np.ndarray]) -> Any:
    if find_spec("arviz") is None:
        raise ImportError("to_arviz needs ArviZ: pip install arviz")
    import xarray

    chains, length = next(iter(draws.values())).shape
    variables: dict[str, Any] = {}
    for name, values in draws.items():
        variables[_allowed(name, variables)] = DIMENSIONS[:2], values.copy()
    return xarray.Dataset(variables, {"chain": np.arange(chains), "draw": np.arange(length)})


def outcome_groups(view: View, log_likelihood: bool | None) -> dict[str, Any]:
    import xarray

    if log_likelihood not in (None, True, False):
        raise InputError(f"log_likelihood must be True, False or None, not {log_likelihood!r}.")
    dataset, (_, chains, length) = view.dataset, view.points.shape
    name, rows = _allowed(dataset.y.name, {}), {"row": _coordinate(dataset.labels)}
    groups = {"observed_data": xarray.Dataset({name: ("row", dataset.y.values.copy())}, rows)}

    step = 1 if log_likelihood else -(-chains * length * dataset.rows // MOST_CELLS)
    if log_likelihood is None and step > 1 and chains * length / step < FEWEST_DRAWS:
        warn(
            f"The log likelihood of {dataset.rows:,} rows would take "
            f"{8 * chains * length * dataset.rows / 1e9:.1f} GB, so it is left out. Use fit.loo(), "
            "which needs no such memory, or pass log_likelihood=True or False."
        )
    elif log_likelihood is None or log_likelihood:
        kept = np.ascontiguousarray(view.exact_points[..., ::step])
        values = np.empty((dataset.rows, kept[0].size))
        for block in posterior_of(view.model, kept.reshape(len(kept), -1)).observed():
            values[block.rows] = block.log_likelihood
        groups["log_likelihood"] = xarray.Dataset(
            {name: (DIMENSIONS, np.moveaxis(values.reshape(dataset.rows, chains, -1), 0, -1))},
            {"chain": np.arange(chains), "draw": np.arange(0, length, step) * view.every, **rows},
        )
    return groups


def _coordinate(labels: pd.Index) -> np.ndarray:
    """netCDF holds numbers, plain times and text, so periods and zoned times become text."""
    values = labels.to_numpy()
    if values.dtype.kind not in "iufmM":
        values = np.array([str(label) for label in values], object)
    is_key = labels.nlevels == 1 and len(set(values.tolist())) == len(values)
    return values if is_key else np.arange(len(labels))


def _allowed(name: str, taken: Mapping[str, Any]) -> str:
    """To xarray and netCDF, a slash separates groups."""
    name = name.replace("/", "\N{DIVISION SIGN}")
    while name in DIMENSIONS or name in taken:
        name += "_"
    return name
