"""Simulation studies: their measures against closed forms, and one result on every executor."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastme

SIMULATOR = partial(fastme.simulate.reliability_ratio, 30)


def one_normal(seed):
    return SimpleNamespace(truth={"mu": 3.0}, value=np.random.default_rng(seed).normal(3))


def shifted(sample, seed):
    estimate = sample.value + 0.5
    return pd.DataFrame(
        [[estimate, estimate - 1, estimate + 1]], ["mu"], ["mean", "lower", "upper"]
    )


def known(sample, seed):
    x, y = sample.data["x"], sample.data["y"]
    return fastme.reliability_regression(x, y, reliability=0.5, draws=200, seed=seed)


def likelihood(sample, seed):
    return fastme.reliability_ml(sample.data["x"], sample.data["y"], error_var=1)


def moody(sample, seed):
    first = sample.data["x"][0]
    if first > 1:
        raise ArithmeticError("too large")
    if first < 0:
        warnings.warn("negative", fastme.DataWarning, stacklevel=1)
    return known(sample, seed)


def run(executor=None):
    short = partial(fastme.simulate.Simulation.fit, draws=200, chains=2)
    fitters = {"fit": short, "ml": likelihood, "moody": moody}
    with pytest.warns(fastme.DataWarning, match="'moody' failed. First: ArithmeticError"):
        table = fastme.study(SIMULATOR, fitters, repeats=12, seed=1, executor=executor)
    assert (table.query("fitter != 'moody'")["fits"] == 12).all()
    return table


def test_measures_and_their_errors_match_closed_forms():
    repeats = 1000
    (row,) = fastme.study(one_normal, {"a": shifted}, repeats=repeats, seed=1).to_dict("records")
    coverage = stats.norm.cdf(0.5) - stats.norm.cdf(-1.5)
    expected = {  # each measure, and sqrt(repeats) times its standard error
        "bias": (0.5, 1),
        "median_bias": (0.5, np.sqrt(np.pi / 2)),
        "rmse": (np.sqrt(1.25), np.sqrt(3 / 5)),
        "coverage": (coverage, np.sqrt(coverage * (1 - coverage))),
    }
    for measure, (value, sd) in expected.items():
        assert abs(row[measure] - value) < 4 * sd / np.sqrt(repeats)
        # Four sd of the estimated error: the median's rests on only 32 spacings.
        tolerance = 0.7 if measure == "median_bias" else 0.2
        assert row[f"{measure}_mcse"] == pytest.approx(sd / np.sqrt(repeats), rel=tolerance)
    assert (row["width"], row["width_mcse"]) == pytest.approx((2, 0))
    assert (row["truth"], row["fits"], row["failed"], row["warned"]) == (3, repeats, 0, 0)


def test_failures_and_warnings_are_counted():
    firsts = []

    def recorded(seed):
        sample = SIMULATOR(seed=seed)
        firsts.append(sample.data["x"][0])
        return sample

    fitters = {"moody": moody, "broken": lambda sample, seed: 1 / 0}
    with pytest.warns(fastme.DataWarning, match="failed"):
        table = fastme.study(recorded, fitters, repeats=40, seed=1)
    counts = table.groupby("fitter")[["fits", "failed", "warned"]].first()
    failed, warned = np.sum(np.array(firsts) > 1), np.sum(np.array(firsts) < 0)
    assert min(failed, warned) > 0
    assert counts.loc["moody"].tolist() == [40 - failed, failed, warned]
    assert counts.loc["broken"].tolist() == [0, 40, 0]


def test_intervals_cover_when_the_model_is_right():
    def off_centre(seed):
        sample = fastme.simulate.reliability_ratio(500, seed=seed)
        sample.data[["x", "y"]] += [0.3, 0.6]
        return sample

    table = fastme.study(
        off_centre, {"known": known, "ml": likelihood}, repeats=400, seed=1, level=0.8
    )
    estimated = table[table["width"] > 0]
    assert len(estimated) == 7
    assert (abs(estimated["coverage"] - 0.8) < 4 * np.sqrt(0.8 * 0.2 / 400)).all()


@pytest.mark.parametrize(
    "pool",
    [
        partial(ThreadPoolExecutor, 3),
        partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn")),
    ],
    ids=["threads", "processes"],
)
def test_the_same_result_on_a_pool(pool):
    with pool() as executor:
        pd.testing.assert_frame_equal(run(executor), run(), check_exact=True)


def test_the_same_result_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        pd.testing.assert_frame_equal(run(client.get_executor()), run(), check_exact=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"repeats": 1}, "at least 2"),
        ({"repeats": 10**12}, "the limit is"),
        ({"level": 95}, "level"),
        ({"simulator": lambda: None}, r"simulator\(seed"),
        ({"simulator": lambda seed: [1]}, "no `truth`"),
        ({"fitters": [known]}, "must be a dict"),
        ({"fitters": {"a": lambda sample: None}}, r"fitters\['a'\]\(sample, seed"),
        ({"fitters": {"a": lambda sample, seed: 1.0}}, "can't be scored"),
        ({"simulator": one_normal, "fitters": {"a": lambda s, seed: shifted(s, 0)[:0]}}, "alike"),
        ({"executor": 4}, "get_executor"),
    ],
)
def test_bad_input(change, message):
    arguments = {"simulator": SIMULATOR, "fitters": {"a": known}, "repeats": 2, "seed": 1}
    with pytest.raises(fastme.InputError, match=message):
        fastme.study(**arguments | change)
