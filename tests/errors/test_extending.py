"""An error design written outside the package, the manual's own, works everywhere."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from comparing import assert_close

import fastme
from fastme.errors.base import ErrorDesign
from fastme.families import Family

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SOURCE = re.search(r"```python\n(.*?)\n\n\ndata =", PAGE, re.DOTALL)[1]
exec(SOURCE, manual := {"__name__": __name__})
Estimated = manual["Estimated"]


def sample(family="gaussian"):
    return fastme.simulate.replicates(2000, family=family, reliability=0.8, seed=1).data


def fit(design, family="gaussian"):
    return fastme.fit("y ~ w1 + z", sample(family), family=family, errors={"w1": design}, seed=1)


def test_it_is_short():
    assert len(SOURCE.splitlines()) < 60


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_with_many_degrees_of_freedom_it_fits_and_predicts_as_a_known_error(family):
    found, known = fit(Estimated(0.5, 10**6), family), fit(fastme.Known(sd=0.5), family)
    assert_close(found.draws["w1"], known.draws["w1"])
    for given in ("true", "measured"):
        ours, theirs = (f.predict({"w1": [-1, 2], "z": 0}, given=given) for f in (found, known))
        assert (abs(ours["mean"] - theirs["mean"]) < 4 * np.sqrt(2 / 1000) * theirs["sd"]).all()


def test_its_doubt_reaches_the_slope_and_its_words_the_printout():
    found = fit(Estimated(0.5, 50))
    assert found.draws["error_sd(w1)"].std() == pytest.approx(0.5 / np.sqrt(2 * 50), rel=0.15)
    assert found.draws["w1"].std() > 1.5 * fit(fastme.Known(sd=0.5)).draws["w1"].std()
    assert "Another study puts the error of w1 at 0.5." in str(found)
    assert "error_sd(w1)" in str(found)


def test_its_check_and_its_sweep_are_used():
    with pytest.raises(fastme.InputError, match="exceeds its spread"):
        fit(Estimated(5, 50))
    errors = {"w1": Estimated(0.1, 10**6)}
    table = fastme.sensitivity("y ~ w1 + z", sample(), "w1", sd=[0.5], errors=errors, seed=1)
    slope = fit(fastme.Known(sd=0.5)).draws["w1"]
    assert abs(table["mean"][0] - slope.mean()) < 4 * np.sqrt(2 / 1000) * slope.std()


def test_the_reference_does_not_take_it_for_exact():
    with pytest.raises(fastme.InputError, match="The reference has no Estimated"):
        fastme.reference.Likelihood("y ~ w1", sample(), errors={"w1": Estimated(0.5, 50)})


@pytest.mark.parametrize("omitted", sorted(ErrorDesign.__abstractmethods__))
def test_a_design_that_omits_a_method_fails_at_once(omitted):
    methods = {name: getattr(Estimated, name) for name in ErrorDesign.__abstractmethods__}
    del methods[omitted]
    with pytest.raises(TypeError, match=omitted):
        dataclass(type("Partial", (ErrorDesign,), methods))()


@pytest.mark.parametrize("base", [ErrorDesign, Family])
def test_every_abstract_method_states_its_contract(base):
    assert base.__abstractmethods__
    assert all(getattr(base, name).__doc__ for name in base.__abstractmethods__)
