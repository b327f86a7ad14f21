"""Fast Bayesian regression for covariates that were measured with error.

The names in __init__.pyi are imported on first use, because pandas and formulaic are slow to load.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
