"""The outcome's families. Each class goes with one file of `_core/families`."""

from fastme.exceptions import InputError, suggest
from fastme.families.base import Family
from fastme.families.counts import NegativeBinomial, Poisson
from fastme.families.cox import Cox
from fastme.families.gaussian import Gaussian
from fastme.families.links import TIMES
from fastme.families.logistic import Logistic
from fastme.families.outcome import Outcome
from fastme.families.weibull import Weibull

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Logistic, Poisson, NegativeBinomial, Weibull, Cox)
}

__all__ = ["FAMILIES", "Family", "Outcome", "read_family"]


def read_family(family: object) -> Family:
    """A family from its name, or itself."""
    if isinstance(family, Family):
        return family
    name = family.name if isinstance(family, type) and issubclass(family, Family) else family
    found = FAMILIES.get(str(name).lower().replace("-", "_").replace(" ", "_"))
    if str(name).lower() in ("binomial", "bernoulli", "binary"):  # all nearer to a wrong name
        raise InputError(f'For a {name} outcome, write family="logistic", or Logistic(trials=...).')
    if found is None:
        raise InputError(f"There is no family {family!r}. {suggest(family, FAMILIES)}")
    if found.support is TIMES:
        raise InputError(
            f"A survival model must know which times are events: write "
            f'family=fastme.{found.__name__}(event="column").'
        )
    return found()
