"""The PyMC models. Each function adds its variables to the model that is open."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from workloads import CURVE_PRIOR_SD, KNOTS, TIMES

from peers.problem import NODES, WEIGHTS, Data


def _coefficients(name: str, *shape: int) -> Tensor:
    return pm.Normal(name, 0, 10, shape=shape)


def _curve_coefficients(count: int) -> Tensor:
    return pm.Normal("beta", 0, CURVE_PRIOR_SD, shape=count)


def _scale(name: str, *shape: int) -> Tensor:
    return pm.HalfNormal(name, 5, shape=shape, initval=np.ones(shape))


def _normal(name: str, n: object, ss: object, variance: Tensor) -> None:
    """Add the density of n centred normal values from their sum of squares."""
    pm.Potential(name, -0.5 * pt.sum(n * pt.log(variance) + ss / variance))


def _logistic_normal(minus_eta: Tensor, sd: Tensor) -> Tensor:
    """Sum over rows of log E[expit(eta + sd * e)], with one exp and one log per row."""
    odds, shift = pt.exp(minus_eta), pt.exp(sd * NODES)
    return pt.log(sum(WEIGHTS[j] / (1 + odds * shift[j]) for j in range(len(NODES)))).sum()


def _true_x(mean: Tensor, n: int) -> Tensor:
    return pm.Normal("u", mean, _scale("sd_x"), shape=n)


def _x_cholesky(k: int) -> Tensor:
    sd = pm.HalfNormal.dist(5, shape=k)
    start = np.eye(k)[np.tril_indices(k)]
    packed = pm.LKJCholeskyCov("chol", n=k, eta=1, sd_dist=sd, compute_corr=False, initval=start)
    return pm.expand_packed_triangular(k, packed)


def plain(d: Data) -> None:
    pm.Bernoulli("y", logit_p=d["Z"] @ _coefficients("beta", d["P"]), observed=d["y"])


def error_bars_latent(d: Data) -> None:
    beta, sigma = _coefficients("beta", 2), _scale("sigma")
    x = _true_x(_coefficients("gamma"), d["N"])
    pm.Normal("w", x, d["x_err"], observed=d["w"])
    pm.Normal("y", beta[0] + beta[1] * x, pt.sqrt(sigma**2 + d["y_err"] ** 2), observed=d["y"])


def error_bars_collapsed(d: Data) -> None:
    beta, sigma = _coefficients("beta", 2), _scale("sigma")
    gamma, var_x = _coefficients("gamma"), _scale("sd_x") ** 2
    var_w = var_x + d["x_err"] ** 2
    reliability = var_x / var_w
    mean = beta[0] + beta[1] * (gamma + reliability * (d["w"] - gamma))
    var_y = sigma**2 + d["y_err"] ** 2 + beta[1] ** 2 * reliability * d["x_err"] ** 2
    squares = (d["w"] - gamma) ** 2 / var_w + (d["y"] - mean) ** 2 / var_y
    pm.Potential("wy", -0.5 * pt.sum(pt.log(var_w * var_y) + squares))


def _split_normal(name: str, excess: Tensor, minus: np.ndarray, plus: np.ndarray) -> None:
    """Add the density of readings that the true values exceed by `excess`."""
    pm.Potential(name, -0.5 * pt.sum((excess * pt.where(excess > 0, 1 / plus, 1 / minus)) ** 2))


def lopsided_latent(d: Data) -> None:
    """The true y is sampled too, which is faster here than its integral."""
    beta, sigma = _curve_coefficients(3), _scale("sigma")
    x = _coefficients("gamma") + _scale("sd_x") * pm.Normal("u", shape=d["N"])
    _split_normal("w", x - d["w"], d["x_lo"], d["x_hi"])
    y = beta[0] + beta[1] * x + beta[2] * x**2 + sigma * pm.Normal("v", shape=d["N"])
    _split_normal("y", y - d["y"], d["y_lo"], d["y_hi"])


def _replicated_x(d: Data) -> Tensor:
    """Add the model of one replicated covariate; return its true values."""
    x = _true_x(d["Z"] @ _coefficients("gamma", d["P"]), d["N"])
    ss = d["within_ss"] + pt.sum(d["m"] * (d["w"] - x) ** 2)
    _normal("w", d["N"] + d["within_df"], ss, _scale("tau") ** 2)
    return x


def _replicates_latent(d: Data) -> Tensor:
    """Add that model; return the linear predictor."""
    beta = _coefficients("beta", d["P"] + 1)
    return d["Z"] @ beta[:-1] + beta[-1] * _replicated_x(d)


def spline_latent(d: Data) -> None:
    p = d["P"]
    beta, x = _curve_coefficients(p + len(KNOTS) - 1), _replicated_x(d)
    c = d["to_powers"] @ beta[p:]
    cubes = sum(c[j] * pt.maximum(x - knot, 0) ** 3 for j, knot in enumerate(KNOTS, 1))
    pm.Bernoulli("y", logit_p=d["Z"] @ beta[:p] + c[0] * (x - KNOTS[0]) + cubes, observed=d["y"])


def logistic_latent(d: Data) -> None:
    pm.Bernoulli("y", logit_p=_replicates_latent(d), observed=d["y"])


def linear_latent(d: Data) -> None:
    pm.Normal("y", _replicates_latent(d), _scale("sigma"), observed=d["y"])


def poisson_latent(d: Data) -> None:
    eta = _replicates_latent(d)
    pm.Potential("y", pt.sum(d["y"].astype(float) * eta - pt.exp(eta)))


def weibull_latent(d: Data) -> None:
    shape = _scale("shape")
    log_hazard = _replicates_latent(d) + shape * d["log_time"]  # cumulative
    events = d["event"].sum() * pt.log(shape)
    pm.Potential("y", events + pt.sum(d["event"] * log_hazard - pt.exp(log_hazard)))


def _effect_sd(*shape: int) -> Tensor:
    return pm.HalfStudentT("effect_sd", nu=3, sigma=2.5, shape=shape, initval=np.ones(shape))


def visits_latent(d: Data) -> None:
    beta, x = _coefficients("beta", 4), _replicated_x(d)
    level = d["Z"] @ beta[:2] + beta[3] * x + _effect_sd() * pm.Normal("level", shape=d["N"])
    pm.Bernoulli("y", logit_p=level + beta[2] * TIMES[:, None], observed=d["y"])


def slopes_latent(d: Data) -> None:
    beta, x, sd = _coefficients("beta", 5), _replicated_x(d), _effect_sd(2)
    r = pm.Uniform("effect_corr", -1, 1)
    pm.Potential("lkj", pt.log1p(-(r**2)))
    mean = d["Z"] @ beta[:2] + beta[3] * x
    level = pm.Normal("level", mean, sd[0], shape=d["N"])
    own = pt.sqrt(1 - r**2) * pm.Normal("trend", shape=d["N"])
    trend = beta[2] + beta[4] * x + sd[1] * (r * (level - mean) / sd[0] + own)
    gaps = len(TIMES) * (d["level"] - level) ** 2 + TIMES @ TIMES * (d["trend"] - trend) ** 2
    _normal("y", d["y"].size, d["residual_ss"] + gaps.sum(), _scale("sigma") ** 2)


def _replicates_collapsed(d: Data) -> list[tuple[Tensor, Tensor]]:
    """Add the density of w; return, per group, eta's coefficients on [Z, w] and its variance."""
    p = d["P"]
    beta, gamma = _coefficients("beta", p + 1), _coefficients("gamma", p)
    var_x, var_e = _scale("sd_x") ** 2, _scale("tau") ** 2
    _normal("within", d["within_df"], d["within_ss"], var_e)
    residual = pt.concatenate([-gamma, [1.0]])
    groups = []
    for g, m in enumerate((1, 2)):
        var_w = var_x + var_e / m
        ss = residual @ d["cross"][g, : p + 1, : p + 1] @ residual
        _normal(f"w{m}", d["size"][g], ss, var_w)
        lost = beta[-1] * var_e / m / var_w
        groups.append((beta - lost * residual, beta[-1] * lost * var_x))
    return groups


def logistic_collapsed(d: Data) -> None:
    blocks = np.split(d["signed_design"], d["size"][:1])
    for g, (theta, variance) in enumerate(_replicates_collapsed(d)):
        minus_eta = np.asfortranarray(blocks[g]) @ theta
        pm.Potential(f"y{g}", _logistic_normal(minus_eta, pt.sqrt(variance)))


def linear_collapsed(d: Data) -> None:
    sigma = _scale("sigma")
    for g, (theta, variance) in enumerate(_replicates_collapsed(d)):
        residual = pt.concatenate([-theta, [1.0]])
        _normal(f"y{g}", d["size"][g], residual @ d["cross"][g] @ residual, sigma**2 + variance)


def multi_latent(d: Data) -> None:
    n, p, k = d["N"], d["P"], d["K"]
    beta, chol = _coefficients("beta", p + k), _x_cholesky(k)
    mean = d["Z"] @ _coefficients("gamma", p, k)
    x = pm.Flat("u", shape=(n, k))
    white = (x - mean) @ pt.linalg.solve_triangular(chol, np.eye(k), lower=True).T
    pm.Potential("x", -n * pt.log(pt.diag(chol)).sum() - 0.5 * pt.sum(white**2))
    if d["known"]:
        whiten = np.linalg.cholesky(np.linalg.inv(d["error_cov"]))
        pm.Potential("w", -0.5 * pt.sum(((d["W"] - x) @ whiten) ** 2))
    else:
        ss = d["within_ss"] + d["m"] * pt.sum((d["W"] - x) ** 2, axis=0)
        _normal("w", n + d["within_df"], ss, _scale("tau", k) ** 2)
    pm.Bernoulli("y", logit_p=d["Z"] @ beta[:p] + x @ beta[p:], observed=d["y"])


def multi_collapsed(d: Data) -> None:
    p, k = d["P"], d["K"]
    beta, chol = _coefficients("beta", p + k), _x_cholesky(k)
    residual = pt.concatenate([-_coefficients("gamma", p, k), np.eye(k)])
    error_cov = d["error_cov"]
    if not d["known"]:
        var_e = _scale("tau", k) ** 2
        _normal("within", d["within_df"], d["within_ss"], var_e)
        error_cov = pt.diag(var_e / d["m"])
    cov_x = chol @ chol.T
    precision = pt.linalg.inv(cov_x + error_cov)
    quadratic = pt.sum(precision * (residual.T @ d["cross"][0] @ residual))
    pm.Potential("w", -0.5 * (d["N"] * pt.log(pt.linalg.det(cov_x + error_cov)) + quadratic))
    lost = precision @ (error_cov @ beta[p:])
    minus_eta = np.asfortranarray(d["signed_design"]) @ (beta - residual @ lost)
    pm.Potential("y", _logistic_normal(minus_eta, pt.sqrt(beta[p:] @ cov_x @ lost)))
