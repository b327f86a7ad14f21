from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from fastme._core.density import Density
from fastme.likelihood.layout import Layout
from fastme.parameters.tape import Program

@disjoint_base
class Arena: ...

@disjoint_base
class Tape:
    def __init__(self, program: Program) -> None: ...
    def apply(self, points: np.ndarray, outputs: np.ndarray) -> None: ...

@disjoint_base
class RegressionDensity(Density):
    def __init__(self, layout: Layout) -> None: ...
    def describe(self, points: np.ndarray, moments: bool) -> list[np.ndarray]: ...

@disjoint_base
class Proposer:
    def __init__(self, proposal: Any, generator: np.random.Generator) -> None: ...
    def pilot(self, density: Density, least: int) -> tuple[np.ndarray, np.ndarray]: ...
    def run(
        self,
        density: Density,
        start: np.ndarray,
        log_weight: float,
        warmup: int,
        thin: int,
        out: np.ndarray,
    ) -> float: ...
