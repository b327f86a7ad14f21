"""What a family is given when it predicts: the normal law of eta, and a source of noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
lazy from scipy.special import ndtri, roots_hermitenorm

WIDEST_RULE = 2000  # nodes before the negligible ones are dropped; reached at an sd of 14
TAIL_NODES = np.linspace(-8, 8, 161)


@dataclass(frozen=True)
class Eta:
    """The inner linear predictor is N(mu, s2) for each row at each posterior draw."""

    mu: np.ndarray  # (..., row, draw)
    s2: np.ndarray
    own: np.ndarray  # (parameter, draw): the values of `Family.kernel_parameters`
    context: np.ndarray  # (row, 1): see `Family.read_context`

    def take(self, rows: np.ndarray | slice, draws: np.ndarray | slice) -> Eta:
        mu, s2 = (values[..., draws][..., rows, :] for values in (self.mu, self.s2))
        return replace(self, mu=mu, s2=s2, own=self.own[:, draws], context=self.context[rows])

    def average(
        self, function: Callable[[np.ndarray], np.ndarray], sharpness: float = 1.0
    ) -> np.ndarray:
        """The mean of a function of eta that bends over about 1 / `sharpness`, to about 1e-4."""
        s = sharpness * math.sqrt(self.s2.max())
        count = min(math.ceil(3 + 4 * s + 10 * s * s), WIDEST_RULE)
        return self._sum(function, *_hermite(count))

    def average_tail(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean of a tail probability, which may be a step far out in eta, to about 30%."""
        weights = np.exp(-0.5 * TAIL_NODES**2)
        return self._sum(function, TAIL_NODES, weights / weights.sum())

    def sample(self, noise: Noise) -> np.ndarray:
        return self.mu + np.sqrt(self.s2) * noise.normal(self.mu.shape)

    def _sum(
        self, function: Callable[[np.ndarray], np.ndarray], nodes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if not self.s2.any():
            return function(self.mu)
        s, total = np.sqrt(self.s2), np.zeros(self.mu.shape)
        for node, weight in zip(nodes, weights, strict=True):
            total += weight * function(self.mu + node * s)
        return total


class Noise:
    """Independent random numbers for (row, draw) arrays."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def uniform(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._rng.random(shape)

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._rng.standard_normal(shape)

    def sample(self, method: Callable[..., np.ndarray], *parameters: np.ndarray) -> np.ndarray:
        """Call a method of `numpy.random.Generator`."""
        return method(self._rng, *parameters)


class CommonNoise(Noise):
    """The same numbers for every row, evenly spread where that is possible.

    An interval is then smooth along a curve, and doesn't depend on which other rows were asked for.
    """

    def __init__(self) -> None:
        super().__init__(np.random.Generator(np.random.SFC64(0)))
        self._steps = iter([(math.sqrt(5) - 1) / 2, *np.sqrt([2, 3, 7, 11, 13]).tolist()])

    def uniform(self, shape: tuple[int, ...]) -> np.ndarray:
        """The next coordinate of a Kronecker sequence."""
        return (np.arange(shape[-1]) + 0.5) * next(self._steps) % 1

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return ndtri(self.uniform(shape))

    def sample(self, method: Callable[..., np.ndarray], *parameters: np.ndarray) -> np.ndarray:
        bits, rows = self._rng.bit_generator, []
        start = bits.state
        for row in zip(*np.broadcast_arrays(*parameters), strict=True):
            bits.state = start
            rows.append(method(self._rng, *row))
        bits.state = start  # so that the next call doesn't depend on which row came last
        self._rng = np.random.Generator(np.random.SFC64(self._rng.integers(2**62)))
        return np.array(rows)


def exp(values: np.ndarray) -> np.ndarray:
    """`np.exp`, held to where products and squares of it stay finite."""
    return np.exp(np.clip(values, -300, 300))


@lru_cache(maxsize=64)
def _hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = roots_hermitenorm(count)
    matters = weights > 1e-14
    return nodes[matters], weights[matters] / weights.sum()
