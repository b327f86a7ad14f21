"""Prior distributions: read from SciPy's, written out in words, and evaluated on the tape."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastme.exceptions import InputError
from fastme.parameters.tape import Value, log

# Up to a constant, at z = (x - loc) / scale, with SciPy's shape parameters.
_LOG_DENSITIES: dict[str, Callable[..., Value]] = {
    "norm": lambda z: -0.5 * (z * z),
    "t": lambda z, df: -(df + 1) / 2 * log(1 + z * z / df),
    "cauchy": lambda z: -log(1 + z * z),
    "halfnorm": lambda z: -0.5 * (z * z),
    "halfcauchy": lambda z: -log(1 + z * z),
    "expon": lambda z: -z,
    "gamma": lambda z, a: (a - 1) * log(z) - z,
    "invgamma": lambda z, a: -(a + 1) * log(z) - 1 / z,
    "lognorm": lambda z, s: -log(z) - log(z) * log(z) / (2 * s * s),
    "uniform": lambda z: 0.0,
    "beta": lambda z, a, b: (a - 1) * log(z) + (b - 1) * log(1 - z),
}
_ALLOWED = {
    "coefficient": ("norm", "t", "cauchy"),
    "scale": ("halfnorm", "halfcauchy", "expon", "gamma", "invgamma", "lognorm"),
    "proportion": ("uniform", "beta"),
    "correlation": ("norm", "uniform", "beta"),
}


@dataclass(frozen=True)
class Prior:
    """One of SciPy's distributions, under SciPy's name and parameters."""

    name: str
    loc: float = 0.0
    scale: float = 1.0
    shapes: tuple[float, ...] = ()

    def log_density(self, x: Value) -> Value:
        return _LOG_DENSITIES[self.name]((x - self.loc) / self.scale, *self.shapes)

    def in_units(self, origin: float, unit: float) -> Prior:
        """The distribution of origin + unit * x."""
        return replace(self, loc=origin + unit * self.loc, scale=unit * self.scale)

    def __str__(self) -> str:
        parts = [f"{shape:.6g}" for shape in self.shapes]
        if self.name in (*_ALLOWED["coefficient"], "uniform") or self.loc:
            parts.append(f"loc={self.loc:.6g}")
        if self.name != "beta" or self.scale != 1:
            parts.append(f"scale={self.scale:.6g}")
        return f"{self.name}({', '.join(parts)})"


def is_distribution(value: object) -> bool:
    return hasattr(value, "dist") and hasattr(value, "kwds")


def read_prior(parameter: str, kind: str, frozen: Any) -> Prior:
    """Check that a frozen SciPy distribution suits a parameter of this kind."""
    allowed = ", ".join(_ALLOWED[kind])
    if not is_distribution(frozen):
        raise InputError(
            f"The prior for {parameter!r} must be a frozen scipy.stats distribution ({allowed}) "
            f"with its parameters given, such as scipy.stats.{_ALLOWED[kind][0]}(scale=1)."
        )
    name = frozen.dist.name
    if name not in _ALLOWED[kind]:
        raise InputError(f"{parameter!r} is a {kind}, so its prior can't be {name}. Use {allowed}.")
    shapes = (frozen.dist.shapes or "").replace(",", " ").split()
    given = dict(zip([*shapes, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
    if any(np.ndim(v) or not math.isfinite(v) or (v <= 0 and k != "loc") for k, v in given.items()):
        raise InputError(
            f"The prior for {parameter!r} has the parameters {given}. Give each as one finite "
            "number, and positive apart from loc."
        )
    loc, scale = float(given.get("loc", 0)), float(given.get("scale", 1))
    if kind == "scale" and loc:
        raise InputError(
            f"The prior for {parameter!r} starts at loc={loc:g}, but must start at 0. SciPy takes "
            f"loc before scale: name the width, as in scale={loc:g}."
        )
    if kind == "correlation" and name != "norm" and (loc, scale) != (-1, 2):
        raise InputError(f"The prior for {parameter!r} must span -1 to 1: give loc=-1, scale=2.")
    if kind == "proportion" and not (loc >= 0 and loc + scale <= 1 + 1e-12):
        raise InputError(
            f"The prior for {parameter!r} runs from {loc:g} to {loc + scale:g}, outside 0 to 1. "
            "SciPy's second number is the width: uniform(0.5, 0.4) runs from 0.5 to 0.9."
        )
    return Prior(name, loc, scale, tuple(float(given[shape]) for shape in shapes))
