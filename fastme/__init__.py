"""Fast Bayesian regression for covariates that were measured with error.

Names are imported on first use, because pandas and formulaic are slow to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastme.exceptions import ConvergenceWarning, DataWarning, InputError

if TYPE_CHECKING:
    from fastme import backend as backend
    from fastme import datasets as datasets
    from fastme import diagnostics as diagnostics
    from fastme import plots as plots
    from fastme import simulate as simulate
    from fastme.densities import LogDensity as LogDensity
    from fastme.densities import log_density as log_density
    from fastme.errors.base import Berkson as Berkson
    from fastme.errors.base import Known as Known
    from fastme.errors.base import Misclassified as Misclassified
    from fastme.errors.base import Reliability as Reliability
    from fastme.errors.base import Replicates as Replicates
    from fastme.errors.base import Validation as Validation
    from fastme.families import Cox as Cox
    from fastme.families import Gaussian as Gaussian
    from fastme.families import Logistic as Logistic
    from fastme.families import NegativeBinomial as NegativeBinomial
    from fastme.families import Poisson as Poisson
    from fastme.families import Weibull as Weibull
    from fastme.fitting import fit as fit
    from fastme.reliability.likelihood import reliability_ml as reliability_ml
    from fastme.reliability.regression import reliability_regression as reliability_regression
    from fastme.results.comparison import compare as compare
    from fastme.results.fit import Fit as Fit
    from fastme.results.regression import RegressionFit as RegressionFit
    from fastme.studies.presence import error_test as error_test
    from fastme.studies.repeated import study as study
    from fastme.studies.sweep import sensitivity as sensitivity

__version__ = "0.1.0"

_HOMES = {
    "fit": "fitting",
    "log_density": "densities",
    "LogDensity": "densities",
    "RegressionFit": "results.regression",
    "Known": "errors.base",
    "Replicates": "errors.base",
    "Reliability": "errors.base",
    "Validation": "errors.base",
    "Berkson": "errors.base",
    "Misclassified": "errors.base",
    "Gaussian": "families",
    "Logistic": "families",
    "Poisson": "families",
    "NegativeBinomial": "families",
    "Weibull": "families",
    "Cox": "families",
    "error_test": "studies.presence",
    "reliability_ml": "reliability.likelihood",
    "reliability_regression": "reliability.regression",
    "sensitivity": "studies.sweep",
    "study": "studies.repeated",
    "Fit": "results.fit",
    "compare": "results.comparison",
}
_SUBMODULES = (
    "backend",
    "datasets",
    "diagnostics",
    "plots",
    "simulate",
    "reference",
)

__all__ = ["ConvergenceWarning", "DataWarning", "InputError", *_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastme.{name}")
    if name in _HOMES:
        return getattr(import_module(f"fastme.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fastme' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
