"""A fit as it runs: seeds, cores, thinning, warnings, progress, Ctrl-C and the instruction set."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from models import example
from workloads import MAIN, WORKLOADS

import fastme
from fastme._core import simd
from fastme.results import summary
from fastme.sampling import independence, threads

SAMPLERS = ["auto", "nuts", "random_walk"]
SHORT = pytest.mark.filterwarnings("ignore::fastme.ConvergenceWarning")


def fit(**options):
    return fastme.fit(**example("known", "logistic", 300)[0], **options)


def stacked(result):
    return np.array(list(result.draws.values()))


@pytest.mark.parametrize("workload", MAIN, ids=lambda workload: workload.name)
def test_the_workloads_recover_their_truth_without_a_warning(workload):
    result = fastme.fit(data=workload.data(), **workload.arguments(), seed=1)
    assert result.info["warnings"] == []
    for name, truth in workload.truth.items():
        assert abs(result.draws[name].mean() - truth) < 4 * result.draws[name].std(), name


@pytest.mark.parametrize("seed", range(5))
def test_150_rows_fit_without_a_warning(seed):
    workload = WORKLOADS["logistic_replicates"]
    assert (
        fastme.fit(data=workload.data(150, seed), **workload.arguments(), seed=1).info["warnings"]
        == []
    )


@SHORT
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_seed_alone_decides_the_draws(sampler):
    first, second, other = (
        stacked(fit(sampler=sampler, draws=300, cores=cores, seed=seed))
        for cores, seed in ((1, 1), (3, 1), (1, 2))
    )
    np.testing.assert_array_equal(first, second)
    assert not np.isin(first, other).any()
    assert not np.isin(first[:, 0], first[:, 1]).any()


def test_one_chain_divided_among_cores_gives_the_same_draws(monkeypatch):
    divided = []
    monkeypatch.setattr(independence, "WORTH_DIVIDING", 0)
    monkeypatch.setattr(
        independence,
        "Divided",
        lambda *parts, real=independence.Divided: divided.append(1) or real(*parts),
    )
    np.testing.assert_array_equal(
        *(stacked(fit(chains=1, cores=cores, seed=1)) for cores in (1, 3))
    )
    assert divided


def test_a_generator_is_a_seed_that_moves_on():
    rng = np.random.default_rng(1)
    first, second, again = (
        stacked(fit(seed=seed)) for seed in (rng, rng, np.random.default_rng(1))
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, second)


@SHORT
@pytest.mark.parametrize("sampler", ["independence", "nuts", "random_walk"])
def test_thinning_keeps_every_few_steps_of_the_same_chain(sampler):
    whole = stacked(fit(sampler=sampler, draws=600, warmup=150, seed=1))
    thinned = stacked(fit(sampler=sampler, draws=200, thin=3, warmup=150, seed=1))
    np.testing.assert_allclose(thinned, whole[..., 2::3], rtol=1e-13)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("draws", [1, 20])
def test_too_few_draws_warn_with_a_name_and_a_remedy(sampler, draws):
    with pytest.warns(
        fastme.ConvergenceWarning, match=r"draws of '.+' can't be trusted.*Raise draws"
    ) as caught:
        result = fit(sampler=sampler, draws=draws, warmup=draws - 1, seed=1)
    assert caught[0].filename == __file__
    assert "Warning: The draws" in str(result)
    assert result.summary()["mean"].notna().all()


def test_the_summary_matches_numpy():
    result = fit(seed=1, chains=1)
    row, draws = result.summary(level=0.8).loc["x"], result.draws["x"]
    wanted = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.1, 0.9])]
    np.testing.assert_allclose(row[["mean", "sd", "lower", "upper"]], wanted, rtol=1e-12)
    assert abs(row["r_hat"] - 1) < 0.01


@pytest.mark.parametrize(
    ("progress", "is_terminal", "quiet_for", "is_shown"),
    [
        (None, True, 0, True),
        (None, False, 0, False),
        (True, False, 0, True),
        (False, True, 0, False),
        (None, True, 1e3, False),
    ],
)
def test_the_progress_bar(progress, is_terminal, quiet_for, is_shown, monkeypatch, capsys):
    monkeypatch.setattr(threads, "QUIET_SECONDS", quiet_for)
    monkeypatch.setattr(threads, "POLL_SECONDS", 1e-4)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    fit(draws=30_000, progress=progress, seed=1)
    assert ("Sampling" in capsys.readouterr().err) == is_shown


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_ctrl_c_ends_a_run_that_would_take_days(sampler, monkeypatch, request):
    # A job started in the background inherits an ignored SIGINT, and would then take those days.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupt(self, label, done, total):
        if label == "Sampling" and done:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(threads.Progress, "show", interrupt)
    monkeypatch.setattr(threads, "POLL_SECONDS", 0.01)
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        fit(sampler=sampler, thin=10**9, seed=1)
    assert threading.active_count() <= before


@pytest.mark.parametrize(
    ("name", "output"),
    [("baseline", "baseline"), ("", simd.available()[-1]), ("neon", "choose from")],
)
def test_the_instruction_set_is_chosen_at_import(name, output):
    command = [sys.executable, "-c", "from fastme._core import simd; print(simd.NAME)"]
    run = subprocess.run(
        command, env=os.environ | {"FASTME_SIMD": name}, capture_output=True, text=True
    )
    assert output in run.stdout + run.stderr


def test_importing_fastme_loads_nothing_heavy():
    code = "import sys, fastme; print(list({'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("rho", [0, 0.95])
def test_the_summary_of_a_very_long_run_matches_the_full_diagnostics(rho, monkeypatch):
    from scipy.signal import lfilter

    draws = {
        "x": np.exp(lfilter([0.3], [1, -rho], np.random.default_rng(0).normal(size=(4, 40_000))))
    }
    wanted = summary.summarise(draws, 0.95, exp=False)
    monkeypatch.setattr(summary, "MOST_RANKED", 25_000)
    # Each is an estimate from at least 4,000 effective draws, with a relative error near 3%.
    np.testing.assert_allclose(summary.summarise(draws, 0.95, exp=False), wanted, rtol=0.1)
