"""Which peer runs which workload in which form, and with what options."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

PEERS = {"numpyro": ("numpyro", "jax"), "nutpie": ("nutpie", "pymc", "numba")}  # their packages


@dataclass(frozen=True)
class Cell:
    """Lengths are per chain. A `warmup` of None is the peer's default.

    `dense` is a dense metric, or nutpie's low-rank one. An `optional` cell is costly, and
    clearly slower than the other peer's.
    """

    workload: str
    peer: str
    form: str
    dense: bool
    chains: int = 4
    warmup: int | None = None
    draws: int = 1000
    max_depth: int = 10
    optional: bool = False

    @property
    def is_shortened(self) -> bool:
        """Whether the run is shorter than a default one, so that its wait is a lower bound."""
        return self.chains < 4


@dataclass(frozen=True)
class Run:
    """`draws` is (chain, draw, parameter), and `seconds` leaves out the warm-up."""

    draws: np.ndarray
    seconds: float
    divergences: int


Sampler = Callable[[int], Run]  # a compiled model: give it the number of draws a chain

_OPTIONS: dict[tuple[str, str, str], dict] = {
    ("logistic_wide", "numpyro", "latent"): {"chains": 1, "warmup": 500, "max_depth": 7},
    ("logistic_wide", "nutpie", "latent"): {"chains": 1},
    ("logistic_biobank", "numpyro", "collapsed"): {"chains": 1, "draws": 2000},
    ("logistic_biobank", "nutpie", "collapsed"): {"chains": 1, "draws": 2000, "optional": True},
    ("logistic_biobank", "numpyro", "latent"): {
        "chains": 1,
        "warmup": 150,
        "draws": 300,
        "max_depth": 7,
    },
    ("logistic_biobank", "nutpie", "latent"): {
        "chains": 1,
        "warmup": 150,
        "draws": 300,
        "max_depth": 7,
    },
}
# logistic_plain has no latent; the others' integrals aren't ones that users write by hand.
_ONLY_FORM = {
    "logistic_plain": "collapsed",
    "poisson_replicates": "latent",
    "weibull_replicates": "latent",
    "logistic_spline": "latent",
    "quadratic_lopsided": "latent",
    "logistic_visits": "latent",
    "gaussian_slopes": "latent",
}


def cells(workload: str) -> list[Cell]:
    """Every peer's cells for one workload."""
    forms = [_ONLY_FORM[workload]] if workload in _ONLY_FORM else ["latent", "collapsed"]
    return [
        Cell(workload, peer, form, form == "collapsed", **_OPTIONS.get((workload, peer, form), {}))
        for form in forms
        for peer in PEERS
    ]
