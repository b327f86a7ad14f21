"""The one covariate whose true values are summed over nodes, and the scale of its exposure."""

from dataclasses import dataclass

import numpy as np

EXACT = 1e-8  # an inner error variance below this would drown the parabolas in rounding


@dataclass(frozen=True)
class Summed:
    """A "place" is (value - centre) / scale, or with a floor (log(value - floor) - centre) / scale.

    Values are on the scale of the readings. The exposure and the grid are on that of places.
    """

    latent: int
    centre: float
    scale: float
    floor: float = -np.inf
    is_skewed: bool = False
    is_everywhere: bool = True  # or else rows with plain normal readings need no nodes
    reach: tuple[float, float] = (-12.0, 12.0)  # the places beyond which there are none
    # For a first guess at where a row's nodes should be, on the readings' inner scale:
    coefficients: tuple[float, ...] = ()  # of the true value on z
    variance: float = 1.0  # around those
    error: float = 0.0  # the variance of a reading's error, beyond what is known
    least_error: float = 0.0  # at which that is held, if it could vanish: no grid could follow it

    @property
    def has_floor(self) -> bool:
        return self.floor > -np.inf

    def place(self, values: np.ndarray) -> np.ndarray:
        """Minus infinity at the floor, and below it."""
        if self.has_floor:
            with np.errstate(divide="ignore"):
                values = np.log(np.maximum(values - self.floor, 0))
        return (values - self.centre) / self.scale

    def value(self, places: np.ndarray) -> np.ndarray:
        values = self.centre + self.scale * places
        return self.floor + np.exp(values) if self.has_floor else values

    def rate(self, values: np.ndarray) -> np.ndarray:
        """The change in the value for a unit of place."""
        return self.scale * (values - self.floor if self.has_floor else np.ones(np.shape(values)))


@dataclass(frozen=True)
class Shown:
    """What the rows of a group show of the summed covariate."""

    sides: dict[int, int]  # each reading that is present: 0, or 1 or -1 for a limit
    is_sharp: bool  # there is no error

    @property
    def limit(self) -> int | None:
        return next((reading for reading, side in self.sides.items() if side), None)

    @property
    def is_exact(self) -> bool:
        return self.is_sharp and self.limit is None
