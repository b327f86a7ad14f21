"""The groups of rows that get their own exposure covariance.

A factor that interacts with a noisy covariate splits the rows. With one covariance for all, unequal
spreads of x would be attenuated unequally, and pass for an interaction.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fastme.data.table import combine, name_rows
from fastme.exceptions import InputError
from fastme.model.dataset import Dataset


@dataclass(frozen=True)
class Strata:
    """Each stratum is a distinct row of the slopes that step between levels."""

    signatures: np.ndarray  # (splitter, stratum)
    labels: list[str]  # such as " | sex=F"; one empty label if nothing splits the rows
    shares: list[float]

    def codes(self, dataset: Dataset) -> np.ndarray:
        """The stratum of each (version, row)."""
        columns = dataset.columns
        if not columns.splitters:
            return np.broadcast_to(0, columns.base.shape[1:])
        slopes = [columns.slopes[pair] for pair in columns.splitters]
        codes = np.full(columns.base.shape[1:], -1)
        margins = 1e-6 * np.ptp(self.signatures, axis=1)
        for code, signature in enumerate(self.signatures.T):
            parts = zip(slopes, signature, margins, strict=True)
            matches = [np.abs(slope - value) <= margin for slope, value, margin in parts]
            codes[np.logical_and.reduce(matches)] = code
        if (unseen := codes.min(axis=0) < 0).any():
            seen = "; ".join(label.removeprefix(" | ") for label in self.labels)
            raise InputError(
                f"At {name_rows(dataset.labels, unseen)} is a level, or a combination of levels, "
                f"that the fit has not seen beside its noisy covariate. Use one of: {seen}."
            )
        return codes


def find_strata(dataset: Dataset) -> Strata:
    columns = dataset.columns
    if not columns.splitters:
        return Strata(np.empty((0, 1)), [""], [1.0])
    slopes = np.stack([columns.slopes[pair].reshape(-1) for pair in columns.splitters])
    codes = combine(np.round(slope / np.ptp(slope), 7) for slope in slopes)
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    labels = _labels(columns.split_by, codes, first)
    order = np.argsort(labels)
    return Strata(
        slopes[:, first[order]],
        [f" | {labels[i]}" for i in order],
        (counts[order] / len(codes)).tolist(),
    )


def _labels(factors: Mapping[str, np.ndarray], codes: np.ndarray, first: np.ndarray) -> list[str]:
    """Name the strata by the factors that are constant in each, if those tell them apart."""
    values = {name: factor.reshape(-1) for name, factor in factors.items()}
    naming = {name: v for name, v in values.items() if (v == v[first][codes]).all()}
    labels = [", ".join(f"{name}={_short(v[row])}" for name, v in naming.items()) for row in first]
    if len(set(labels)) < len(labels):
        return [f"group {code + 1}" for code in range(len(first))]
    return labels


def _short(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
