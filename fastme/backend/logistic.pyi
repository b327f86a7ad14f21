from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

# A value is a float for one vector of coefficients, and an array for a stack of them.

@disjoint_base
class LogisticLikelihood:
    def __new__(cls, X: ArrayLike, y: ArrayLike) -> LogisticLikelihood: ...
    @property
    def rows(self) -> int: ...
    @property
    def columns(self) -> int: ...
    @overload
    def __call__(
        self, coef: ArrayLike, *, sd: ArrayLike | None = None, gradient: Literal[True]
    ) -> tuple[Any, np.ndarray]: ...
    @overload
    def __call__(
        self, coef: ArrayLike, *, sd: ArrayLike | None = None, gradient: bool = ...
    ) -> Any: ...

@overload
def logistic_loglik(
    coef: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sd: ArrayLike | None = None,
    gradient: Literal[True],
) -> tuple[Any, np.ndarray]: ...
@overload
def logistic_loglik(
    coef: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sd: ArrayLike | None = None,
    gradient: bool = ...,
) -> Any: ...
