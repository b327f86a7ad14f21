"""Run a NumPyro model. The chain is compiled ahead of time, so no JIT is timed with the draws."""

import math
import os
from functools import partial
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.infer import NUTS, init_to_uniform
from numpyro.infer.hmc import HMCState

from peers import numpyro_models
from peers.cells import Cell, Run, Sampler
from peers.problem import CORRELATION, SCALES, Problem

WARMUP = 1000  # NumPyro has no default; this is what its examples use


def _start(site: dict, latents: np.ndarray | None) -> jax.Array | None:
    if site["name"] == "u" and latents is not None:
        return jnp.asarray(latents.T)
    return init_to_uniform(site, radius=0.5)


def compile_model(problem: Problem, cell: Cell, seed: int) -> Sampler:
    if problem.model == "multi_latent":
        # With this fusion on, logistic_wide's memory grows at every step until none is left.
        os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type="
    numpyro.enable_x64()
    numpyro.enable_validation(False)
    kernel = NUTS(
        partial(getattr(numpyro_models, problem.model), problem.data),
        dense_mass=cell.dense,
        max_tree_depth=cell.max_depth,
        init_strategy=partial(_start, latents=problem.latent_start),
    )
    warmup = cell.warmup or WARMUP
    keys = jax.random.split(jax.random.key(seed), cell.chains)
    starts = [kernel.init(key, warmup, model_args=(), model_kwargs={}) for key in keys]

    def step(state: HMCState, _: None) -> tuple[HMCState, tuple[jax.Array, jax.Array]]:
        state = kernel.sample(state, (), {})
        others = [jnp.exp(state.z[name]) for name in SCALES if name in state.z]
        if CORRELATION in state.z:  # from its logit on -1 to 1
            others.append(jnp.tanh(state.z[CORRELATION] / 2))
        return state, (jnp.hstack([state.z["beta"], *others]), state.diverging)

    # One compiled stretch serves warm-up and draws, so that they can be timed apart.
    length = math.gcd(warmup, cell.draws)
    stretch = jax.jit(lambda s: jax.lax.scan(step, s, length=length)).lower(starts[0]).compile()

    def sample(draws: int) -> Run:
        stretches, seconds = [], 0.0
        for state in starts:
            for _ in range(warmup // length):
                state = jax.block_until_ready(stretch(state))[0]
            start = perf_counter()
            for _ in range(draws // length):
                state, output = jax.block_until_ready(stretch(state))
                stretches.append(output)
            seconds += perf_counter() - start
        kept, diverging = (np.concatenate(part) for part in zip(*stretches, strict=True))
        return Run(kept.reshape(cell.chains, draws, -1), seconds, int(diverging.sum()))

    return sample
