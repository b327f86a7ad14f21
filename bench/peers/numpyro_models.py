"""The NumPyro models. Rows lie along the last axis, which XLA runs faster."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import erfc
from jax.typing import ArrayLike
from numpyro import factor, sample
from workloads import CURVE_PRIOR_SD, KNOTS, TIMES

from peers.problem import NODES, WEIGHTS, Data


def _coefficients(name: str, *shape: int) -> Array:
    return sample(name, dist.Normal(0, 10).expand(shape))


def _curve_coefficients(count: int) -> Array:
    return sample("beta", dist.Normal(0, CURVE_PRIOR_SD).expand((count,)))


def _scale(name: str, *shape: int) -> Array:
    return sample(name, dist.HalfNormal(5).expand(shape))


def _normal(name: str, n: ArrayLike, ss: ArrayLike, variance: Array) -> None:
    """Add the density of n centred normal values from their sum of squares."""
    factor(name, -0.5 * jnp.sum(n * jnp.log(variance) + ss / variance))


def _bernoulli(y: np.ndarray, eta: Array) -> None:
    factor("y", jax.nn.log_sigmoid((2.0 * y - 1) * eta).sum())


@jax.custom_vjp
def _logistic_normal(minus_eta: Array, sd: Array) -> Array:
    """Sum over rows of log E[expit(eta + sd * e)], with one exp and one log per row."""
    return _value_and_slopes(minus_eta, sd)[0]


def _value_and_slopes(minus_eta: Array, sd: Array) -> tuple[Array, tuple[Array, Array]]:
    """The gradient is written by hand, which is much faster here than autodiff."""
    q = 1 / (1 + jnp.exp(sd * NODES)[:, None] * jnp.exp(minus_eta))
    p = WEIGHTS @ q
    slopes = np.stack([WEIGHTS, WEIGHTS * NODES]) @ (q * (q - 1)) / p
    return jnp.log(p).sum(), (slopes[0], slopes[1].sum())


_logistic_normal.defvjp(_value_and_slopes, lambda slopes, g: (g * slopes[0], g * slopes[1]))


def _true_x(mean: Array, n: int) -> Array:
    return sample("u", dist.Normal(mean, _scale("sd_x")).expand((n,)))


def _x_cholesky(k: int) -> Array:
    return _scale("sd_x", k)[:, None] * sample("corr", dist.LKJCholesky(k, 1.0))


def plain(d: Data) -> None:
    _bernoulli(d["y"], _coefficients("beta", d["P"]) @ d["Z"].T)


def error_bars_latent(d: Data) -> None:
    beta, sigma = _coefficients("beta", 2), _scale("sigma")
    x = _true_x(_coefficients("gamma"), d["N"])
    sample("w", dist.Normal(x, d["x_err"]), obs=d["w"])
    sd_y = jnp.sqrt(sigma**2 + d["y_err"] ** 2)
    sample("y", dist.Normal(beta[0] + beta[1] * x, sd_y), obs=d["y"])


def error_bars_collapsed(d: Data) -> None:
    beta, sigma = _coefficients("beta", 2), _scale("sigma")
    gamma, var_x = _coefficients("gamma"), _scale("sd_x") ** 2
    var_w = var_x + d["x_err"] ** 2
    reliability = var_x / var_w
    mean = beta[0] + beta[1] * (gamma + reliability * (d["w"] - gamma))
    var_y = sigma**2 + d["y_err"] ** 2 + beta[1] ** 2 * reliability * d["x_err"] ** 2
    squares = (d["w"] - gamma) ** 2 / var_w + (d["y"] - mean) ** 2 / var_y
    factor("wy", -0.5 * jnp.sum(jnp.log(var_w * var_y) + squares))


def lopsided_latent(d: Data) -> None:
    """The true y is integrated out, a side of its bar at a time, which is faster here."""
    beta, sigma = _curve_coefficients(3), _scale("sigma")
    x = _coefficients("gamma") + _scale("sd_x") * sample("u", dist.Normal().expand((d["N"],)))
    width = jnp.where(x > d["w"], d["x_hi"], d["x_lo"])
    factor("w", -0.5 * jnp.sum(((x - d["w"]) / width) ** 2))
    excess = beta[0] + beta[1] * x + beta[2] * x**2 - d["y"]

    def side(gap: Array, bar: np.ndarray) -> Array:
        share = bar / jnp.sqrt(2 * (sigma**2 + bar**2))
        return share * jnp.exp(-((gap * share / bar) ** 2)) * erfc(-gap * share / sigma)

    factor("y", jnp.log(side(excess, d["y_hi"]) + side(-excess, d["y_lo"])).sum())


def _replicated_x(d: Data) -> Array:
    """Add the model of one replicated covariate; return its true values."""
    x = _true_x(_coefficients("gamma", d["P"]) @ d["Z"].T, d["N"])
    ss = d["within_ss"] + jnp.sum(d["m"] * (d["w"] - x) ** 2)
    _normal("w", d["N"] + d["within_df"], ss, _scale("tau") ** 2)
    return x


def _replicates_latent(d: Data) -> Array:
    """Add that model; return the linear predictor."""
    beta = _coefficients("beta", d["P"] + 1)
    return beta[:-1] @ d["Z"].T + beta[-1] * _replicated_x(d)


def spline_latent(d: Data) -> None:
    p = d["P"]
    beta, x = _curve_coefficients(p + len(KNOTS) - 1), _replicated_x(d)
    c = d["to_powers"] @ beta[p:]
    cubes = sum(c[j] * jnp.maximum(x - knot, 0) ** 3 for j, knot in enumerate(KNOTS, 1))
    _bernoulli(d["y"], beta[:p] @ d["Z"].T + c[0] * (x - KNOTS[0]) + cubes)


def logistic_latent(d: Data) -> None:
    _bernoulli(d["y"], _replicates_latent(d))


def linear_latent(d: Data) -> None:
    sample("y", dist.Normal(_replicates_latent(d), _scale("sigma")), obs=d["y"])


def poisson_latent(d: Data) -> None:
    eta = _replicates_latent(d)
    factor("y", jnp.sum(d["y"].astype(float) * eta - jnp.exp(eta)))


def weibull_latent(d: Data) -> None:
    shape = _scale("shape")
    log_hazard = _replicates_latent(d) + shape * d["log_time"]  # cumulative
    events = d["event"].sum() * jnp.log(shape)
    factor("y", events + jnp.sum(d["event"] * log_hazard - jnp.exp(log_hazard)))


def _effect_sd(*shape: int) -> Array:
    return sample("effect_sd", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)).expand(shape))


def visits_latent(d: Data) -> None:
    beta, x = _coefficients("beta", 4), _replicated_x(d)
    effect = _effect_sd() * sample("level", dist.Normal().expand((d["N"],)))
    level = beta[:2] @ d["Z"].T + beta[3] * x + effect
    _bernoulli(d["y"], level + beta[2] * TIMES[:, None])


def slopes_latent(d: Data) -> None:
    beta, x, sd = _coefficients("beta", 5), _replicated_x(d), _effect_sd(2)
    r = sample("effect_corr", dist.Uniform(-1, 1))
    factor("lkj", jnp.log1p(-(r**2)))
    mean = beta[:2] @ d["Z"].T + beta[3] * x
    level = sample("level", dist.Normal(mean, sd[0]))
    own = jnp.sqrt(1 - r**2) * sample("trend", dist.Normal().expand((d["N"],)))
    trend = beta[2] + beta[4] * x + sd[1] * (r * (level - mean) / sd[0] + own)
    gaps = len(TIMES) * (d["level"] - level) ** 2 + TIMES @ TIMES * (d["trend"] - trend) ** 2
    _normal("y", d["y"].size, d["residual_ss"] + gaps.sum(), _scale("sigma") ** 2)


def _replicates_collapsed(d: Data) -> tuple[Array, Array]:
    """Add the density of w; return, per group, eta's coefficients on [Z, w] and its variance."""
    p, m = d["P"], np.array([1.0, 2.0])
    beta, gamma = _coefficients("beta", p + 1), _coefficients("gamma", p)
    var_x, var_e = _scale("sd_x") ** 2, _scale("tau") ** 2
    _normal("within", d["within_df"], d["within_ss"], var_e)
    residual, var_w = jnp.append(-gamma, 1.0), var_x + var_e / m
    _normal("w", d["size"], d["cross"][:, : p + 1, : p + 1] @ residual @ residual, var_w)
    lost = beta[-1] * var_e / m / var_w
    return beta - lost[:, None] * residual, beta[-1] * lost * var_x


def logistic_collapsed(d: Data) -> None:
    theta, variance = _replicates_collapsed(d)
    for g, block in enumerate(np.split(d["signed_design"], d["size"][:1])):
        factor(f"y{g}", _logistic_normal(theta[g] @ block.T, jnp.sqrt(variance[g])))


def linear_collapsed(d: Data) -> None:
    theta, variance = _replicates_collapsed(d)
    residual = jnp.column_stack([-theta, np.ones(2)])
    ss = jnp.sum(residual[:, :, None] * d["cross"] * residual[:, None, :], axis=(1, 2))
    _normal("y", d["size"], ss, _scale("sigma") ** 2 + variance)


def multi_latent(d: Data) -> None:
    n, p, k = d["N"], d["P"], d["K"]
    beta, chol = _coefficients("beta", p + k), _x_cholesky(k)
    mean = _coefficients("gamma", k, p) @ d["Z"].T
    x = sample("u", dist.ImproperUniform(dist.constraints.real, (), (k, n)))
    white = jnp.linalg.inv(chol) @ (x - mean)
    factor("x", -n * jnp.log(jnp.diag(chol)).sum() - 0.5 * jnp.sum(white**2))
    if d["known"]:
        whiten = np.linalg.inv(np.linalg.cholesky(d["error_cov"]))
        factor("w", -0.5 * jnp.sum((whiten @ (d["W"].T - x)) ** 2))
    else:
        ss = d["within_ss"] + d["m"] * jnp.sum((d["W"].T - x) ** 2, axis=1)
        _normal("w", n + d["within_df"], ss, _scale("tau", k) ** 2)
    _bernoulli(d["y"], beta[:p] @ d["Z"].T + beta[p:] @ x)


def multi_collapsed(d: Data) -> None:
    p, k = d["P"], d["K"]
    beta, chol = _coefficients("beta", p + k), _x_cholesky(k)
    residual = jnp.concatenate([-_coefficients("gamma", p, k), np.eye(k)])
    error_cov = d["error_cov"]
    if not d["known"]:
        var_e = _scale("tau", k) ** 2
        _normal("within", d["within_df"], d["within_ss"], var_e)
        error_cov = jnp.diag(var_e / d["m"])
    cov_x = chol @ chol.T
    precision = jnp.linalg.inv(cov_x + error_cov)
    quadratic = jnp.sum(precision * (residual.T @ d["cross"][0] @ residual))
    factor("w", -0.5 * (d["N"] * jnp.log(jnp.linalg.det(cov_x + error_cov)) + quadratic))
    lost = precision @ (error_cov @ beta[p:])
    minus_eta = (beta - residual @ lost) @ d["signed_design"].T
    factor("y", _logistic_normal(minus_eta, jnp.sqrt(beta[p:] @ cov_x @ lost)))
