"""Run a PyMC model under nutpie, compiled with Numba. The conversion to xarray is left out."""

from functools import partial

import numpy as np
import nutpie
import pyarrow as pa
import pymc as pm
from timing import timed

from peers import pymc_models
from peers.cells import Cell, Run, Sampler
from peers.problem import CORRELATION, SCALES, Problem


def compile_model(problem: Problem, cell: Cell, seed: int) -> Sampler:
    with pm.Model() as model:
        getattr(pymc_models, problem.model)(problem.data)
    keep = [name for name in ("beta", *SCALES, CORRELATION) if name in model.named_vars]
    start = {}
    if problem.latent_start is not None:
        # Unless the effects are jittered too, a gradient is 0, and nutpie rejects the start.
        latents = {model[name] for name in ("u", "level", "trend") if name in model.named_vars}
        start = {"initial_points": {"u": problem.latent_start}, "jitter_rvs": latents}
    run = partial(
        nutpie.sample,
        nutpie.compile_pymc_model(model, backend="numba", var_names=keep, **start),
        cores=1,
        seed=seed,
        progress_bar=False,
        return_raw_trace=True,
        adaptation="low_rank" if cell.dense else "diag",
    )
    run(tune=4, draws=2, chains=1, maxdepth=2)  # some of the compilation is lazy

    def sample(draws: int) -> Run:
        lengths = {"tune": cell.warmup, "draws": draws, "chains": cell.chains}
        trace, seconds = timed(lambda: run(**lengths, maxdepth=cell.max_depth))
        values, stats = trace.get_arrow_trace()
        # nutpie doesn't time its warm-up, so the draws are charged their share of the gradients.
        steps = _column(stats, "n_steps")
        return Run(
            np.dstack([_column(values, name)[:, -draws:] for name in keep]),
            seconds * float(steps[:, -draws:].sum() / steps.sum()),
            int(_column(stats, "diverging")[:, -draws:].sum()),
        )

    return sample


def _column(chains: list, name: str) -> np.ndarray:
    return np.array([pa.array(chain.column(name)).to_pylist() for chain in chains])
