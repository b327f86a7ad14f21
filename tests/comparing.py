"""Whether two sets of draws agree: to rounding, or within their Monte Carlo error."""

import numpy as np
import pytest

ERRORS = 4.5  # Monte Carlo standard errors, for each of about a hundred moments


def assert_same(result, expected):
    assert len(result.draws) == len(expected.draws)
    for found, wanted in zip(result.draws.values(), expected.draws.values(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-3 * wanted.std())


def assert_close(found, wanted):
    """Means within 4 Monte Carlo errors of their difference, at an effective size of 1,000."""
    assert abs(found.mean() - wanted.mean()) < 4 * np.sqrt(2 / 1000) * wanted.std()
    assert found.std() / wanted.std() == pytest.approx(1, abs=4 * np.sqrt(1 / 1000))


def assert_moments(draws, mean, sd):
    """The first two moments, with standard errors from the means of 40 batches."""
    z = (draws - mean) / sd
    for excess in (z, z * z - 1):
        batches = excess.reshape(40, -1, draws.shape[-1]).mean(axis=1)
        error = batches.std(axis=0, ddof=1) / np.sqrt(40)
        assert (error < 0.15).all()
        assert (np.abs(batches.mean(axis=0)) < ERRORS * error).all()
