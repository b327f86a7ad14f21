"""The chains of one run: their generators, their threads and the memory for their draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastme._core import simd
from fastme._core.density import Density, Monitor
from fastme.sampling.settings import Settings, generators
from fastme.sampling.threads import Progress, run_on_threads
from fastme.sampling.warmup import ChainRecord

WARMUP = {"independence": 0, "nuts": 500, "random_walk": 2500}
PILOT_PARTS = 4


@dataclass(frozen=True)
class Sample:
    """`points` is (coordinate, chain, draw), with any spare rows that were asked for below."""

    points: np.ndarray
    sampler: str
    acceptance: float
    warmup: int
    thin: int
    divergences: int
    divergent: float  # as a share of all steps

    def record(self) -> dict[str, object]:
        """What `Fit.info` says of the sampler."""
        names = ("sampler", "acceptance", "warmup", "thin", "divergences")
        return {name: getattr(self, name) for name in names} | {"simd": simd.NAME}


class Chains:
    """Each call of `run` overwrites `points`."""

    def __init__(
        self, make_density: Callable[[], Density], dimension: int, settings: Settings, rows: int
    ) -> None:
        self._make_density, self.settings = make_density, settings
        self.progress = Progress(settings.progress)
        streams = generators(settings.seed, PILOT_PARTS + settings.chains)
        self.pilot_rngs, self._rngs = streams[:PILOT_PARTS], streams[PILOT_PARTS:]
        self._storage = np.empty((max(dimension, rows), settings.chains, settings.draws))
        self.points = self._storage[:dimension]

    def density(self, monitor: Monitor) -> Density:
        density = self._make_density()
        density.monitor = monitor
        return density

    def run(self, sampler: str, one_chain: Callable[..., ChainRecord], longer: int = 1) -> Sample:
        """`longer` multiplies the steps to a draw."""
        settings, thin = self.settings, self.settings.thin * longer
        warmup = WARMUP[sampler] if settings.warmup is None else settings.warmup

        def chain(c: int, monitor: Monitor) -> ChainRecord:
            density, out = self.density(monitor), self.points[:, c]
            return one_chain(density, self._rngs[c], warmup=warmup, thin=thin, out=out)

        steps, tasks = settings.draws * thin, [partial(chain, c) for c in range(settings.chains)]
        records = run_on_threads(tasks, settings, warmup + steps, self.progress)
        acceptance = float(np.mean([record.acceptance for record in records]))
        divergences = sum(record.divergences for record in records)
        divergent = divergences / (steps * settings.chains)
        return Sample(self._storage, sampler, acceptance, warmup, thin, divergences, divergent)
