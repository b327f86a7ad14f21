"""Turn a workload's frame into the arrays that every peer's model reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from workloads import ERROR_COV, HEIGHTS, KNOTS, TIMES

# Gauss-Hermite rule for an expectation under N(0, 1).
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
WEIGHTS /= WEIGHTS.sum()

# What a model may have beside `beta`, in the order of a problem's names.
SCALES, CORRELATION = ("sigma", "shape", "effect_sd"), "effect_corr"

Data = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """A model's name, its data, and the names of `beta` (exact terms first) and the rest."""

    model: str
    data: Data
    names: list[str]

    @property
    def latent_start(self) -> np.ndarray | None:
        """The measurements. Started at random, latents are slow to settle, and some never do."""
        return self.data.get("W", self.data.get("w")) if self.model.endswith("latent") else None

    def named(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """(chain, draw, parameter) draws by name, with a Weibull intercept on the raw times."""
        named = {name: draws[:, :, j] for j, name in enumerate(self.names)}
        if "shape" in named:
            named["Intercept"] = named["Intercept"] - self.data["log_centre"] * named["shape"]
        return named


def load(workload: str, frame: pd.DataFrame, form: str) -> Problem:
    """`Z` always holds a column of ones, then the exact covariates."""
    if "id" in frame:
        return _subjects(workload, frame)
    if "w2" in frame:  # rows measured once come first
        frame = frame.iloc[np.argsort(frame["w2"].notna().to_numpy(), kind="stable")]
    exact = ["x1", "x2"] if workload == "logistic_plain" else list(frame.filter(regex=r"^z\d*$"))
    z = np.column_stack([np.ones(len(frame)), frame[exact]])
    data = {"N": len(z), "P": z.shape[1], "Z": z, "y": frame["y"].to_numpy()}
    names = ["Intercept", *exact]

    if workload == "logistic_plain":
        return Problem("plain", data, names)
    if workload == "linear_error_bars":
        data |= {"w": frame["x"].to_numpy()} | {k: frame[k].to_numpy() for k in ("x_err", "y_err")}
        return Problem(f"error_bars_{form}", data, [*names, "x", "sigma"])
    if workload == "quadratic_lopsided":
        data |= {k: frame[k].to_numpy() for k in ("x_lo", "x_hi", "y_lo", "y_hi")}
        data |= {"w": frame["x"].to_numpy()}
        return Problem(f"lopsided_{form}", data, [*names, "x", "I(x ** 2)", "sigma"])

    if workload == "logistic_correlated":
        model, names = "multi", [*names, "x1", "x2"]
        data |= {"K": 2, "known": 1, "error_cov": ERROR_COV, "W": frame[["x1", "x2"]].to_numpy()}
        data |= {"m": 1, "within_ss": np.zeros(2), "within_df": 0}
    elif workload == "logistic_wide":
        model, names = "multi", [*names, *"abc"]
        visits = np.stack([frame[[k + visit for k in "abc"]].to_numpy() for visit in "12"])
        data |= {"K": 3, "known": 0, "error_cov": np.eye(3), "W": visits.mean(0), "m": 2}
        data |= {"within_ss": ((visits - data["W"]) ** 2).sum((0, 1)), "within_df": len(z)}
    else:
        model = workload.split("_")[0]  # the family, with one replicated covariate
        if workload == "logistic_spline":
            model, names = "spline", [*names, *HEIGHTS]
            data |= {"to_powers": _to_powers()}
        else:
            names += {"linear": ["x", "sigma"], "weibull": ["x", "shape"]}.get(model, ["x"])
        data |= _replicates(frame)
    if model == "weibull":  # centring log t parts the shape from the intercept
        event, log_time = frame["event"].to_numpy(float), np.log(data["y"])
        centre = np.average(log_time, weights=event)
        data |= {"event": event, "log_time": log_time - centre, "log_centre": centre}
    if form == "collapsed":
        data |= _summaries(data, logistic=model != "linear")
    return Problem(f"{model}_{form}", data, names)


def _replicates(frame: pd.DataFrame) -> Data:
    visits = frame[["w1", "w2"]]
    means = {"w": visits.mean(axis=1).to_numpy(), "m": visits.count(axis=1).to_numpy()}
    return means | {"within_ss": visits.var(axis=1).sum(), "within_df": int(visits["w2"].count())}


def _subjects(workload: str, frame: pd.DataFrame) -> Problem:
    """`Z` has a row for each subject, and `y` is (visit, subject), so no model needs an index."""
    first, y = frame.drop_duplicates("id"), frame.pivot(index="time", columns="id", values="y")
    z = np.column_stack([np.ones(len(first)), first["z"]])
    data = {"N": len(z), "P": 2, "Z": z, "y": np.ascontiguousarray(y)} | _replicates(first)
    names = ["Intercept", "z", "time", "x"]
    if workload == "logistic_visits":
        return Problem("visits_latent", data, [*names, "sd(Intercept | id)"])
    # Each subject's own line, and the squares about those lines, stand in for its rows. Since the
    # times are centred, the errors in a line's level and trend are independent.
    (trend, level), squares, *_ = np.polyfit(TIMES, data["y"], 1, full=True)
    data |= {"level": level, "trend": trend, "residual_ss": squares.sum()}
    effects = ["sd(Intercept | id)", "sd(time | id)", "corr(Intercept, time | id)"]
    return Problem("slopes_latent", data, [*names, "x:time", "sigma", *effects])


def _to_powers() -> np.ndarray:
    """From a spline's heights to its coefficients on x - KNOTS[0] and each max(x - knot, 0)^3.

    The curve is then one pass over the rows, with no basis matrix to build at each step.
    """
    columns = CubicSpline(KNOTS, np.eye(len(KNOTS))[:, 1:], bc_type="natural")
    return np.vstack([columns(KNOTS[0], 1), np.diff(columns.c[0], axis=0, prepend=0, append=0)])


def _summaries(data: Data, logistic: bool) -> Data:
    """Cross products, per number of replicates, and the design D = [Z, w] times 1 - 2y."""
    design = np.column_stack([data["Z"], data["W"] if "W" in data else data["w"]])
    full = design if logistic else np.column_stack([design, data["y"]])
    m = np.broadcast_to(data["m"], len(design))
    groups = [full[m == count] for count in np.unique(m)]
    out = {"size": np.array([len(g) for g in groups]), "cross": np.array([g.T @ g for g in groups])}
    if logistic:
        out["signed_design"] = (1 - 2 * data["y"])[:, None] * design
    return out
