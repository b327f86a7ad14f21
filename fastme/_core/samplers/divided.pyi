from concurrent.futures import Executor

from typing_extensions import disjoint_base

from fastme._core.density import Density

@disjoint_base
class Divided(Density):
    def __init__(self, parts: list[Density], pool: Executor) -> None: ...
