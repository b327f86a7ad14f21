"""The sampler's options, checked once for every function that takes them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from fastme.arguments import whole_number
from fastme.exceptions import InputError, suggest
from fastme.guards import check_memory

Seed = int | np.random.Generator | np.random.SeedSequence | None

SAMPLERS = ("auto", "independence", "nuts", "random_walk")
MAX_CHAINS = 1024


@dataclass(frozen=True)
class Settings:
    """`draws` and `warmup` are per chain; a `warmup` of None leaves it to the sampler."""

    draws: int = 2000
    chains: int = 4
    warmup: int | None = None
    thin: int = 1
    cores: int | None = None
    sampler: str = "auto"
    seed: Seed = None
    progress: bool | None = None
    samplers: Sequence[str] = SAMPLERS

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("chains", 1), ("thin", 1), ("warmup", 0), ("cores", 1)):
            value = getattr(self, name)
            if value is not None or name not in ("warmup", "cores"):
                object.__setattr__(self, name, whole_number(name, value, least))
        if self.chains > MAX_CHAINS:
            raise InputError(f"chains is {self.chains}; the limit is {MAX_CHAINS}. Raise draws.")
        if self.sampler not in self.samplers:
            hint = suggest(self.sampler, self.samplers)
            raise InputError(f"There is no sampler {self.sampler!r}. {hint}")
        check_seed(self.seed)

    @property
    def steps(self) -> int:
        """Of all the chains, after their warm-up."""
        return self.chains * self.draws * self.thin

    @property
    def threads(self) -> int:
        """`cores`, or all that this process may use."""
        if self.cores is not None:
            return self.cores
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1

    def check_memory(self, parameters: int) -> None:
        """Refuse a run whose kept draws wouldn't fit."""
        check_memory(
            parameters * self.chains * self.draws,
            f"{self.chains} chains of {self.draws:,} draws of {parameters} parameters",
            "Lower draws and raise thin, to run as long and keep fewer.",
        )


def check_seed(seed: object) -> None:
    is_natural = isinstance(seed, Integral) and int(seed) >= 0
    if not (
        seed is None or is_natural or isinstance(seed, np.random.Generator | np.random.SeedSequence)
    ):
        raise InputError(f"seed must be a non-negative int or a NumPy Generator, not {seed!r}.")


def generators(seed: Seed, count: int) -> list[np.random.Generator]:
    """Independent generators. The first few don't depend on `count`."""
    check_seed(seed)
    if isinstance(seed, np.random.Generator):
        root = np.random.SeedSequence(seed.integers(2**32, size=4).tolist())
    elif isinstance(seed, np.random.SeedSequence):  # a copy, since spawning changes it
        root = np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key)
    else:
        root = np.random.SeedSequence(seed)
    return [np.random.Generator(np.random.SFC64(child)) for child in root.spawn(count)]
