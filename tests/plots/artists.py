"""Read back what a plot drew."""

import numpy as np


def drawn(ax, label):
    """The x and y of the line whose label starts so."""
    (line,) = (line for line in ax.lines if line.get_label().startswith(label))
    return line.get_xydata().T


def bars(ax):
    """The (end, row) ends of the bars along x, and of those along y, in the order of the points."""
    across, upright = np.split(np.array(ax.collections[0].get_segments()), 2)
    return across[:, :, 0].T, upright[:, :, 1].T
