"""Fast Bayesian regression for covariates that were measured with error.

Each name is imported on first use, because pandas and formulaic are slow to load.
"""

lazy from . import backend, datasets, diagnostics, exceptions, plots, reference, simulate
lazy from .densities import LogDensity, log_density
lazy from .errors.berkson import Berkson
lazy from .errors.known import Known
lazy from .errors.misclassified import Misclassified
lazy from .errors.reliability import Reliability
lazy from .errors.replicates import Replicates
lazy from .errors.validation import Validation
lazy from .exceptions import ConvergenceWarning, DataWarning, InputError
lazy from .families.counts import NegativeBinomial, Poisson
lazy from .families.cox import Cox
lazy from .families.gaussian import Gaussian
lazy from .families.logistic import Logistic
lazy from .families.weibull import Weibull
lazy from .fitting import fit
lazy from .reliability.likelihood import reliability_ml
lazy from .reliability.regression import reliability_regression
lazy from .results.comparison import compare
lazy from .results.fit import Fit
lazy from .results.regression import RegressionFit
lazy from .studies.presence import error_test
lazy from .studies.repeated import study
lazy from .studies.sweep import sensitivity

__version__ = "0.1.0"
__all__ = [
    "Berkson",
    "ConvergenceWarning",
    "Cox",
    "DataWarning",
    "Fit",
    "Gaussian",
    "InputError",
    "Known",
    "LogDensity",
    "Logistic",
    "Misclassified",
    "NegativeBinomial",
    "Poisson",
    "RegressionFit",
    "Reliability",
    "Replicates",
    "Validation",
    "Weibull",
    "backend",
    "compare",
    "datasets",
    "diagnostics",
    "error_test",
    "exceptions",
    "fit",
    "log_density",
    "plots",
    "reference",
    "reliability_ml",
    "reliability_regression",
    "sensitivity",
    "simulate",
    "study",
]
