"""Seeds, quiet fits and processes. No result depends on the number of processes."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

import fastme
from fastme.results.regression import RegressionFit

T = TypeVar("T")


@dataclass(frozen=True)
class Section:
    """A part's Markdown, and the targets that it missed."""

    text: str
    misses: list[str]


def generator(*key: object) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(str(part).encode()) for part in key])


def quiet_fit(**arguments: Any) -> RegressionFit:
    """A fit on one core. Its warnings are left in `info["warnings"]`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastme.ConvergenceWarning)
        warnings.simplefilter("ignore", fastme.DataWarning)
        return fastme.fit(cores=1, progress=False, **arguments)


def in_turn[T](work: Callable[[Any], T], items: Iterable[Any], jobs: int = 1) -> Iterator[T]:
    """Each result, as soon as it and those before it are done."""
    if jobs == 1:
        yield from map(work, items)
    else:
        with ProcessPoolExecutor(jobs) as pool:
            yield from pool.map(work, items)


def each[T](work: Callable[[Any], T], items: Iterable[Any], jobs: int = 1) -> list[T]:
    return list(in_turn(work, items, jobs))
