"""The fitted formula on given rows, as a function of the noisy covariates' true values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastme.data.containers import Column
from fastme.data.evaluation import evaluate


@dataclass(frozen=True)
class Evaluator:
    spec: Any
    versions: list[dict[str, Column]]  # each has every variable but the latents
    rows: int
    method: Callable[..., tuple[np.ndarray, Any]] = evaluate

    def __call__(self, latents: Mapping[str, np.ndarray]) -> np.ndarray:
        """(column, version, row)."""
        found = [self.method(self.spec, {**v, **latents}, self.rows)[0] for v in self.versions]
        return found[0][:, None] if len(found) == 1 else np.stack(found, axis=1)

    def take(self, rows: np.ndarray) -> Evaluator:
        versions = [{name: column[rows] for name, column in v.items()} for v in self.versions]
        return replace(self, versions=versions, rows=len(rows))
