"""Find the affine columns: evaluate the formula at the latents' origin, and a step along each."""

from collections.abc import Mapping

import numpy as np

from fastme.data import separation
from fastme.data.columns import Columns, Pair, Products, Slopes
from fastme.data.evaluator import Evaluator
from fastme.data.measurement import Discrete, Latent


def find_slopes(
    evaluator: Evaluator, latents: list[Latent], pairs: list[Pair]
) -> tuple[np.ndarray, Slopes]:
    base = _stepped(evaluator, latents)
    slopes: Slopes = {}
    for k in sorted({k for _, k in pairs}):
        moved, size = _stepped(evaluator, latents, k), _step(latents[k])
        with np.errstate(invalid="ignore"):
            slopes |= {(j, k): (moved[j] - base[j]) / size for j, i in pairs if i == k}
    return base, slopes


def _step(x: Latent) -> float:
    """On the inner scale. A short one would lose digits far from 0."""
    return 1 + np.abs(x.origin).max() / x.scale


def _stepped(evaluator: Evaluator, latents: list[Latent], *moved: int) -> np.ndarray:
    """The columns with the latents at their origin, or for those `moved` a step beyond it."""
    steps = (np.full(evaluator.rows, _step(x) * (k in moved)) for k, x in enumerate(latents))
    return evaluator({x.name: x.true_value(step) for x, step in zip(latents, steps, strict=True)})


def find_products(
    evaluator: Evaluator, latents: list[Latent], pairs: list[Pair], base: np.ndarray, slopes: Slopes
) -> Products:
    found = {}
    for j, k, other in [
        (j, k, other) for j, k in pairs for i, other in pairs if i == j and k < other
    ]:
        first, second = _step(latents[k]), _step(latents[other])
        both = _stepped(evaluator, latents, k, other)[j]
        additive = base[j] + first * slopes[j, k] + second * slopes[j, other]
        if not separation.agree(additive, both):
            found[j, k, other] = float((both - additive).mean() / first / second)
    return found


def check(
    columns: Columns,
    latents: list[Latent],
    measured: Mapping[str, np.ndarray],
    first: np.ndarray,
    discrete: Discrete | None,
) -> None:
    """They must give `first`, which is what the formula itself gave at the measured values."""
    inner = [x.inner(x.logged(measured[x.name])) for x in latents]
    with np.errstate(invalid="ignore"):
        expected = separation.on_record(columns.at(inner), discrete)
        for j in sorted({j for j, _ in columns.slopes}):
            if not separation.agree(expected[j], first[j]):
                involved = [latents[k].name for i, k in columns.slopes if i == j]
                raise separation.not_separable(columns.names[j], involved)
