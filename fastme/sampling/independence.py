"""The independence sampler's pilots and chains."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter

import numpy as np

from fastme._core import simd
from fastme._core.density import Density, Monitor
from fastme._core.samplers.divided import Divided
from fastme.sampling.chains import PILOT_PARTS, Chains, Sample
from fastme.sampling.convergence import mixing
from fastme.sampling.mode import Normal
from fastme.sampling.proposal import Pilot, Proposal, tune
from fastme.sampling.threads import run_on_threads
from fastme.sampling.warmup import ChainRecord

WORTH_DIVIDING = 2e-6  # seconds an evaluation; dividing changes the time and never the draws


def run_independence(chains: Chains, normal: Normal, insist: bool) -> Sample | None:
    """Unless told to `insist`, give None if the pilot or the run itself can't be trusted."""
    pilot = tune(normal, partial(_draw_pilot, chains), thorough=chains.settings.steps > 50_000)
    if not (insist or pilot.is_trusted):
        return None
    found = chains.run("independence", partial(_run_chain, chains, pilot))
    return found if insist or not _has_stuck(chains.points) else None


def _draw_pilot(chains: Chains, proposal: Proposal, times: int) -> Pilot:
    least = times * max(1000, 900 + 8 * len(proposal.centre))
    size = max(least, min(chains.settings.steps // 100, 40_000)) // PILOT_PARTS

    def part(rng: np.random.Generator, monitor: Monitor) -> tuple[np.ndarray, np.ndarray]:
        return simd.kernel.Proposer(proposal, rng).pilot(chains.density(monitor), size)

    began, tasks = perf_counter(), [partial(part, rng) for rng in chains.pilot_rngs]
    parts = run_on_threads(tasks, chains.settings, size, chains.progress, "Tuning")
    seconds = (perf_counter() - began) / (size * PILOT_PARTS)
    points, log_weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    return Pilot(proposal, points, log_weights, seconds)


def _run_chain(
    chains: Chains, pilot: Pilot, density: Density, rng: np.random.Generator, **run: object
) -> ChainRecord:
    # A start drawn from the pilot by weight is all but a draw from the posterior already.
    first = rng.choice(len(pilot.log_weights), p=pilot.weights) if pilot.efficiency else 0
    threads = chains.settings.threads // chains.settings.chains
    with ThreadPoolExecutor(max(threads - 1, 1)) as pool:
        if threads > 1 and pilot.seconds_per_point > WORTH_DIVIDING:
            copies = [chains.density(density.monitor) for _ in range(min(threads, 16) - 1)]
            density = Divided([density, *copies], pool)
        start = pilot.points[:, first], pilot.log_weights[first]
        return ChainRecord(simd.kernel.Proposer(pilot.proposal, rng).run(density, *start, **run))


def _has_stuck(points: np.ndarray) -> bool:
    """Whether the run met weights that the pilot missed."""
    head = points[..., :10_000]  # enough to tell, and cheap beside a long run
    if head.shape[2] < 200:
        return False
    state = mixing(head)
    return bool(state.ess.min() < (0.25 if state.is_poor.any() else 0.1) * head[0].size)
