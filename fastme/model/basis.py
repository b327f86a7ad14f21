"""The exact columns z: a standardised basis for everything that is known about a row.

The exposure is regressed on all of z. So z must span the offset, entry times, assigned Berkson
values and validation proxies as well as the formula's exact columns: leaving any out biases the
slopes. The one exception is in `offsets`.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastme.model.dataset import Dataset
from fastme.numerics import least_squares as ls

Key = tuple[str, int, int]


@dataclass(frozen=True)
class Basis:
    """z is a column of ones, then (source - mean) / sd for each of `keys`."""

    keys: list[Key]
    names: list[str]
    means: np.ndarray
    sds: np.ndarray
    weights: dict[Key, np.ndarray]  # every source, as a combination of z
    factor: np.ndarray  # a triangular root of the covariance of z, less its first column
    partial: np.ndarray  # the sd of each of those columns, given the others

    @property
    def size(self) -> int:
        return len(self.keys) + 1

    def columns(self, dataset: Dataset) -> list[np.ndarray]:
        """z for the dataset's rows; each is (version, row)."""
        ones = np.broadcast_to(1.0, dataset.columns.base.shape[1:])
        return [ones, *self.some(dataset, range(len(self.keys)))]

    def some(self, dataset: Dataset, places: Iterable[int]) -> list[np.ndarray]:
        """The columns of z at those places in `keys`."""
        found, shape = sources(dataset), dataset.columns.base.shape[1:]
        columns = ((found[self.keys[j]][1] - self.means[j]) / self.sds[j] for j in places)
        return [np.broadcast_to(column, shape) for column in columns]


def base_key(column: int) -> Key:
    return "base", column, 0


def slope_key(column: int, latent: int) -> Key:
    return "slope", column, latent


OFFSET: Key = ("offset", 0, 0)


def choose_basis(dataset: Dataset) -> Basis:
    """Keep each source that varies, and isn't a combination of those before it."""
    found, shape = sources(dataset), dataset.columns.base.shape[1:]
    means = {key: float(values.mean()) for key, (_, values) in found.items()}
    sds = {key: float(values.std()) for key, (_, values) in found.items()}
    varying = [key for key in found if sds[key] > 1e-13 * abs(means[key])]
    if dataset.clusters and dataset.clusters.is_subject:  # a subject's truth can go with no others
        main = dataset.clusters.main
        varying.sort(key=lambda key: not main.is_constant(found[key][1].reshape(-1)))
    centre, spread = (np.array([of[key] for key in varying]) for of in (means, sds))
    kept: list[int] = []
    combinations = root = np.empty((0, 0))
    if varying:
        flat = {key: np.broadcast_to(found[key][1], shape).reshape(-1) for key in varying}
        factor = ls.triangular_factor(
            [ls.Scaled(flat[key], means[key], sds[key]) for key in varying]
        )
        kept = ls.independent(factor, ls.tolerance(centre, spread))
        root = ls.triangle(factor[:, kept]) / np.sqrt(np.prod(shape))
        combinations = np.eye(len(varying))[kept]
        if rest := [j for j in range(len(varying)) if j not in kept]:
            solved = ls.regress(factor[:, kept], factor[:, rest])
            combinations[:, rest] = np.where(np.abs(solved) > 1e-12, solved, 0)
    weights = {key: np.array([mean, *np.zeros(len(kept))]) for key, mean in means.items()}
    for key, combination in zip(varying, combinations.T, strict=True):
        weights[key][1:] = sds[key] * combination
    keys = [varying[j] for j in kept]
    names = [found[key][0] for key in keys]
    return Basis(keys, names, centre[kept], spread[kept], weights, root, ls.partial_norms(root))


def sources(dataset: Dataset) -> dict[Key, tuple[str, np.ndarray]]:
    """Each with a name, in order of preference for a place in the basis."""
    columns, latents = dataset.columns, dataset.measurement.latents
    noisy = {j for j, _ in columns.slopes}
    bases = {base_key(j): (name, columns.base[j]) for j, name in enumerate(columns.names)}
    found = {key: source for key, source in bases.items() if key[1] not in noisy}
    if dataset.offset is not None:
        found[OFFSET] = str(dataset.offset_name), dataset.offset
    for name, values in dataset.exposure_columns.items():
        found[f"related {name}", 0, 0] = name, values
    for k, latent in enumerate(latents):
        if latent.stand_in is not None and latent.proxy not in [x.name for x in latents]:
            found["stand_in", k, 0] = latent.proxy or latent.name, latent.stand_in
    for (j, k), slope in columns.slopes.items():
        name = f"{columns.names[j]} per {latents[k].name}"
        found[slope_key(j, k)] = name, slope / latents[k].scale
    return found | bases
