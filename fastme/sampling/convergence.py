"""A quick check of the draws, cheap enough to run on every fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastme.exceptions import ConvergenceWarning, warn

BLOCKS = 128  # a chain is reduced to about this many means
ESS_PER_CHAIN = 100
MAX_R_HAT = 1.02
MAX_DIVERGENT = 0.005
POOR = "the data say little about it: give it a prior, or simplify the model"
DIVERGENT = (
    "The data may barely separate signal from error: give that parameter, or the noisy slope, a "
    "prior; or simplify the model"
)


@dataclass(frozen=True)
class Mixing:
    """For each parameter, the effective sample size of its mean and its split R-hat."""

    ess: np.ndarray
    r_hat: np.ndarray
    wanted: float

    @property
    def is_poor(self) -> np.ndarray:
        return ~((self.ess >= self.wanted) & (self.r_hat <= MAX_R_HAT))


def mixing(draws: np.ndarray) -> Mixing:
    """Of a (parameter, chain, draw) array, from block means: one pass, however long the run."""
    parameters, chains, length = draws.shape
    wanted = ESS_PER_CHAIN * min(chains, 4)
    if length < 8:
        return Mixing(np.full(parameters, np.nan), np.full(parameters, np.nan), wanted)
    width = max(1, length // BLOCKS)
    count = length // width // 2
    blocks = (
        draws[..., : 2 * count * width].reshape(parameters, chains, 2 * count, width).mean(axis=3)
    )
    halves = blocks.reshape(parameters, 2 * chains, count)
    variance = draws[..., :: max(1, length // 512)].var(axis=(1, 2))
    means = halves.mean(axis=2)
    between = means.var(axis=1, ddof=1)

    # The variance of the mean, by Geyer's initial positive sequence over all half-chains.
    spectrum = np.abs(np.fft.rfft(halves - means[..., None], 2 * count)) ** 2
    covariances = (
        np.fft.irfft(spectrum.mean(axis=1))[:, : count // 2 * 2] / count + between[:, None]
    )
    pairs = covariances[:, ::2] + covariances[:, 1::2]
    pairs = np.minimum.accumulate(pairs, axis=1).clip(min=0)
    long_run = np.maximum(2 * pairs.sum(axis=1) - covariances[:, 0], covariances[:, 0] / 3)
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = variance / long_run * (2 * chains * count)
        r_hat = np.sqrt(variance / np.maximum(variance - between, 0))
    return Mixing(np.where(variance > 0, ess, 0), r_hat, wanted)


def lengthening(draws: np.ndarray) -> int:
    """How many times longer to run, for a (coordinate, chain, draw) array to pass with a margin."""
    if not 1000 <= draws.shape[2] <= 25_000:
        return 1  # whoever asks for a short run, or a long one, has chosen its cost
    state = mixing(draws)
    least = max(float(np.nan_to_num(state.ess).min()), 1)
    if least >= 1.5 * state.wanted and not state.is_poor.any():
        return 1
    return max(int(np.ceil(3 * state.wanted / least)), 2)


def check(
    names: Sequence[str],
    draws: np.ndarray,
    sampler: str,
    divergent: float = 0.0,
    advice: tuple[str, str] = (POOR, DIVERGENT),
) -> list[str]:
    """Warn of why a (parameter, chain, draw) array can't be trusted, and return the warnings.

    `divergent` is the share of NUTS's trajectories that diverged. `advice` is for when longer runs
    don't help, and for divergences.
    """
    found, state = [], mixing(draws)
    ess = np.nan_to_num(state.ess)
    if (poor := np.flatnonzero(state.is_poor)).size:
        worst = poor[np.argmin(ess[poor])]
        others = f" ({len(poor)} parameters fall short in all)" * (len(poor) > 1)
        factor = min(max(2 * state.wanted / max(ess[worst], 1), 2), 100)
        better = "nuts" if sampler == "independence" else "auto"
        is_slow = sampler != "nuts" and ess[worst] < 0.1 * draws[0].size
        switch = f', or use sampler="{better}"' * int(is_slow)
        found.append(
            f"The draws of {names[worst]!r} can't be trusted: their effective size is "
            f"{ess[worst]:.0f} ({state.wanted:.0f} is wanted) and R-hat is "
            f"{state.r_hat[worst]:.3f}{others}. Raise draws or thin about {factor:.0f}-fold"
            f"{switch}. If that doesn't help, {advice[0]}."
        )
    if divergent > MAX_DIVERGENT:
        found.append(
            f"{divergent:.1%} of NUTS's trajectories diverged, so part of the posterior may be "
            f"missed; {names[int(np.argmin(ess))]!r} mixed worst. {advice[1]}."
        )
    for message in found:
        warn(message, ConvergenceWarning)
    return found
