from typing_extensions import disjoint_base

from fastme._core.density import Density
from fastme._core.samplers.gibbs import _Line

@disjoint_base
class EqualVariances(Density):
    def __init__(self, line: _Line, error_var: float, low: float, high: float) -> None: ...
