"""Choose a sampler for a density, and run its chains. The choice never depends on the clock."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np

from fastme._core import simd
from fastme._core.density import Density, Monitor
from fastme._core.samplers.divided import Divided
from fastme.exceptions import InputError
from fastme.sampling import convergence
from fastme.sampling.mode import Normal, feasible, find_mode, with_skew
from fastme.sampling.proposal import Pilot, Proposal, tune
from fastme.sampling.scout import is_to_scale, scout
from fastme.sampling.settings import Settings, generators
from fastme.sampling.threads import Progress, run_on_threads
from fastme.sampling.warmup import ChainRecord, run_nuts, run_random_walk

WARMUP = {"independence": 0, "nuts": 500, "random_walk": 2500}
NUTS_TARGETS = (0.8, 0.95, 0.99)  # acceptance rates, tried in turn while trajectories diverge
RETRY_DIVERGENT = 0.001
PILOT_PARTS = 4
WORTH_DIVIDING = 2e-6  # seconds an evaluation; dividing changes the time and never the draws


@dataclass(frozen=True)
class Sample:
    """`points` is (coordinate, chain, draw), with any spare rows that were asked for below."""

    points: np.ndarray
    sampler: str
    acceptance: float
    warmup: int
    thin: int
    divergences: int = 0
    divergent: float = 0.0  # as a share of all steps

    def record(self) -> dict[str, object]:
        """What `Fit.info` says of the sampler."""
        return {
            "sampler": self.sampler,
            "acceptance": self.acceptance,
            "warmup": self.warmup,
            "thin": self.thin,
            "divergences": self.divergences,
            "simd": simd.NAME,
        }


def sample(
    make_density: Callable[[], Density],
    start: np.ndarray,
    settings: Settings,
    rows: int = 0,
    is_smooth: bool = True,
    may_lengthen: bool = False,
) -> Sample:
    """Draw from a density. `rows` leaves room for the caller to map the points in place.

    Unless it `is_smooth`, the curvature at the mode is checked before it is relied on. If it
    `may_lengthen`, "auto" repeats a run of NUTS that mixed slowly, with more steps to a draw.
    """
    settings.check_memory(max(len(start), rows))
    run = _Run(make_density, np.array(start, dtype=float), settings, rows)
    return run.sample(is_smooth, may_lengthen)


class _Run:
    def __init__(
        self, make_density: Callable[[], Density], start: np.ndarray, settings: Settings, rows: int
    ) -> None:
        self.make_density, self.start, self.settings = make_density, start, settings
        self.progress = Progress(settings.progress)
        streams = generators(settings.seed, PILOT_PARTS + settings.chains)
        self.pilot_rngs, self.rngs = streams[:PILOT_PARTS], streams[PILOT_PARTS:]
        self.storage = np.empty((max(len(start), rows), settings.chains, settings.draws))
        self.points = self.storage[: len(start)]
        self.seconds_per_point = 0.0

    def sample(self, is_smooth: bool, may_lengthen: bool) -> Sample:
        wanted, density = self.settings.sampler, self.make_density()
        if not density.has_gradient:
            if wanted not in ("auto", "random_walk"):
                raise InputError(
                    f'sampler={wanted!r} needs a gradient. Give one, or use "random_walk".'
                )
            return self.chains("random_walk", partial(run_random_walk, normal=self.scout()))
        mode = find_mode(density, self.start)
        if not (is_smooth or is_to_scale(density, mode)):
            mode = self.scout()
        if wanted == "random_walk":
            return self.chains(wanted, partial(run_random_walk, normal=mode))
        if wanted != "nuts":
            is_long = self.settings.chains * self.settings.draws * self.settings.thin > 50_000
            pilot = tune(with_skew(density, mode), self.pilot, thorough=is_long)
            if wanted == "independence" or pilot.is_trusted:
                found = self.chains("independence", partial(self.run_independence, pilot=pilot))
                if wanted == "independence" or not self.has_stuck():
                    return found
        for target in NUTS_TARGETS:
            found = self.chains("nuts", partial(run_nuts, normal=mode, target=target))
            if found.divergent <= RETRY_DIVERGENT:
                break
        room = convergence.MOST_LENGTHENING if may_lengthen and wanted == "auto" else 1
        while room > 1 and (times := min(convergence.lengthening(self.points), room)) > 1:
            self.settings, room = replace(self.settings, thin=found.thin * times), room // times
            found = self.chains("nuts", partial(run_nuts, normal=mode, target=target))
        return found

    def scout(self) -> Normal:
        def task(monitor: Monitor) -> Normal:
            density = self.density(monitor)
            return scout(density, feasible(density, self.start), self.pilot_rngs[0])

        return run_on_threads([task], self.settings, 0, self.progress, "Tuning")[0]

    def has_stuck(self) -> bool:
        """Whether the run met weights that the pilot missed."""
        head = self.points[..., :10_000]  # enough to tell, and cheap beside a long run
        if head.shape[2] < 200:
            return False
        state = convergence.mixing(head)
        return bool(state.ess.min() < (0.25 if state.is_poor.any() else 0.1) * head[0].size)

    def pilot(self, proposal: Proposal, times: int) -> Pilot:
        steps, d = self.settings.chains * self.settings.draws * self.settings.thin, len(self.start)
        least = times * max(1000, 900 + 8 * d)
        size = max(least, min(steps // 100, 40_000)) // PILOT_PARTS

        def part(rng: np.random.Generator, monitor: Monitor) -> tuple[np.ndarray, np.ndarray]:
            return simd.kernel.Proposer(proposal, rng).pilot(self.density(monitor), size)

        began = perf_counter()
        parts = run_on_threads(
            [partial(part, rng) for rng in self.pilot_rngs],
            self.settings,
            size,
            self.progress,
            "Tuning",
        )
        self.seconds_per_point = (perf_counter() - began) / (size * PILOT_PARTS)
        return Pilot(
            proposal, *(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        )

    def run_independence(
        self,
        density: Density,
        rng: np.random.Generator,
        pilot: Pilot,
        warmup: int,
        thin: int,
        out: np.ndarray,
    ) -> ChainRecord:
        # A start drawn from the pilot by weight is all but a draw from the posterior already.
        first = rng.choice(len(pilot.log_weights), p=pilot.weights) if pilot.efficiency else 0
        threads = self.settings.threads // self.settings.chains
        with ThreadPoolExecutor(max(threads - 1, 1)) as pool:
            if threads > 1 and self.seconds_per_point > WORTH_DIVIDING:
                copies = [self.density(density.monitor) for _ in range(min(threads, 16) - 1)]
                density = Divided([density, *copies], pool)
            proposer = simd.kernel.Proposer(pilot.proposal, rng)
            return ChainRecord(
                proposer.run(
                    density, pilot.points[:, first], pilot.log_weights[first], warmup, thin, out
                )
            )

    def density(self, monitor: Monitor) -> Density:
        density = self.make_density()
        density.monitor = monitor
        return density

    def chains(self, sampler: str, run: Callable[..., ChainRecord]) -> Sample:
        settings = self.settings
        warmup = WARMUP[sampler] if settings.warmup is None else settings.warmup

        def chain(c: int, monitor: Monitor) -> ChainRecord:
            return run(
                self.density(monitor),
                self.rngs[c],
                warmup=warmup,
                thin=settings.thin,
                out=self.points[:, c],
            )

        steps = settings.draws * settings.thin
        records = run_on_threads(
            [partial(chain, c) for c in range(settings.chains)],
            settings,
            warmup + steps,
            self.progress,
        )
        acceptance = float(np.mean([record.acceptance for record in records]))
        divergences = sum(record.divergences for record in records)
        return Sample(
            self.storage,
            sampler,
            acceptance,
            warmup,
            settings.thin,
            divergences,
            divergences / (steps * settings.chains),
        )
