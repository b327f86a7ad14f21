"""The top of a concave function, for the quick fits that come before the model."""

from collections.abc import Callable

import numpy as np

MOST_STEPS = 50
MOST_HALVINGS = 30
SETTLED = 1e-6  # what a full step would gain

# At a point: the value, the gradient, and minus the Hessian.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def maximise(
    objective: Objective, start: np.ndarray, ridge: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The best point and minus the Hessian there, with a penalty of `ridge` |point|^2 / 2."""

    def penalised(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            value, gradient, curvature = objective(point)
        value -= ridge * float(point @ point) / 2
        return value, gradient - ridge * point, curvature + ridge * np.eye(len(point))

    point, (value, gradient, curvature) = start, penalised(start)
    for _ in range(MOST_STEPS):
        step = np.linalg.solve(curvature, gradient)
        if not step @ gradient > 2 * SETTLED:
            break
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            if (found := penalised(point + length * step))[0] > value:
                point, (value, gradient, curvature) = point + length * step, found
                break
        else:
            break
    return point, curvature
