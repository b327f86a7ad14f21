"""Seeded samples with a known truth, each with the model that describes it."""

from fastme.simulate.clustered import clusters, longitudinal
from fastme.simulate.designs import (
    curve,
    detection_limit,
    error_bars,
    misclassified,
    proportional,
    replicates,
)
from fastme.simulate.papers import contaminated, reliability_ratio
from fastme.simulate.simulation import Simulation

__all__ = [
    "Simulation",
    "clusters",
    "contaminated",
    "curve",
    "detection_limit",
    "error_bars",
    "longitudinal",
    "misclassified",
    "proportional",
    "reliability_ratio",
    "replicates",
]
