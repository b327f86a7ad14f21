"""The cumulative baseline hazard of a partial-likelihood fit, used in place of time."""

from dataclasses import dataclass

import numpy as np

CORNERS = 32  # of the straight pieces over which a restricted mean is summed


@dataclass(frozen=True)
class Clock:
    """Straight between `times`, which run from the first entry, through the ticks, to the end.

    Each stratum with an event has one. The kernel sees them all end to end, on one axis.
    """

    times: np.ndarray
    readings: np.ndarray
    rates: np.ndarray  # the mean speed over each step; the last goes on beyond the follow-up
    starts: np.ndarray  # the reading at which each step begins
    label: str = ""  # of its stratum
    first_step: int = 0  # among those of all the clocks
    origin: float = 0.0  # on the kernel's axis
    stretch: float = 1.0  # likewise

    @property
    def names(self) -> list[str]:
        """Of its steps' parameters."""
        given = f" | {self.label}" * bool(self.label)
        return [f"baseline[{j + 1}{given}]" for j in range(len(self.rates))]

    def on_axis(self, reading: np.ndarray) -> np.ndarray:
        return self.origin + self.stretch * reading

    def hazards(self, own: np.ndarray) -> np.ndarray:
        """(step, draw), for a unit of its own readings, from the kernel's parameters."""
        return self.stretch * own[self.first_step : self.first_step + len(self.rates)]

    def at(self, time: np.ndarray) -> np.ndarray:
        beyond = np.maximum(time - self.times[-1], 0) * self.rates[-1]
        return np.interp(time, self.times, self.readings) + beyond

    def cumulative(self, time: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        """(row, draw), at (row, 1) times."""
        return self._in_each_step(self.at(time)) @ hazards

    def time_at(self, cumulative: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        """The inverse of `cumulative`."""
        reached = self._in_each_step(self.starts[:, None]) @ hazards
        step = np.zeros(cumulative.shape, np.uint8)
        for at_knot in reached[1:]:
            step += cumulative > at_knot
        before, hazard = (np.take_along_axis(of, step, axis=0) for of in (reached, hazards))
        reading = self.starts[step] + (cumulative - before) / hazard
        beyond = np.maximum(reading - self.readings[-1], 0) / self.rates[-1]
        return np.interp(reading, self.readings, self.times) + beyond

    def corners(self, end: float) -> np.ndarray:
        """A few times from 0 to `end`, with its steps', between which it is nearly straight."""
        times, readings = self.times, self.readings
        kept = np.union1d(np.searchsorted(readings, self.starts), [0, len(times) - 1])
        size = readings + readings[-1] / 100  # early errors count more, for rows at high risk
        for _ in range(CORNERS - len(kept)):
            misses = np.abs(np.interp(times, times[kept], readings[kept]) - readings) / size
            kept = np.union1d(kept, misses.argmax())
        return np.union1d(times[kept], [0, end])

    def _in_each_step(self, reading: np.ndarray) -> np.ndarray:
        return np.clip(reading, self.starts, np.append(self.starts[1:], np.inf)) - self.starts
