"""How fastme scales: with rows, cores and draws; in memory; and against the machine's limits.

python bench/scaling.py [kernel growth cores memory subjects start interrupt]

Each measurement runs in a process of its own. Linux only, since it pins cores and reads /proc.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from timing import THREAD_LIMITS, best_of, duration, machine, table, timed
from workloads import CLUSTERED, EVERY, TIMES, WORKLOADS

import fastme

PEAK_COLUMNS = ["data MB", "draws MB", "peak MB", "of 4 data + 2 draws", "fit", "summary()"]


def apart(job: Callable[..., Any], *arguments: Any, cores: int = 1) -> Any:
    """The result of one of this file's functions, in a new process on so many cores."""
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    code = f"import json, scaling; print(json.dumps(scaling.{job.__name__}(*{arguments!r})))"
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        env=os.environ | dict.fromkeys(THREAD_LIMITS, "1"),
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    return json.loads(output)


def fitter(name: str, rows: int | None = None) -> Callable[..., fastme.RegressionFit]:
    """A workload's fit, with the imports already done."""
    workload = EVERY[name]
    str(fastme.fit(data=workload.data(500), **workload.arguments(), seed=1))
    data = workload.data(rows)
    return lambda **options: fastme.fit(data=data, **workload.arguments(), seed=1, **options)


def kernel_costs() -> list[list[Any]]:
    """Nanoseconds a row, beside the time that the multiplications or the reading alone take."""
    from fastme.backend import LogisticLikelihood

    rng = np.random.default_rng(0)
    square, stream = rng.normal(size=(1000, 1000)), rng.normal(size=(2, 3_000_000))
    multiply = best_of(lambda: square @ square, 20) / 1000**3
    read = best_of(lambda: stream[0] @ stream[1], 20) / stream.size
    # Multiplications a row with an intercept and 4 covariates: 4 for the predictor, 12 for the
    # exponential, 2 for the sign and the product; at s = 0.5, 8 more for 4 pairs of nodes, and 2.
    cases = [("no error", None, 18), ("s = 0.5", 0.5, 28)]
    lines = []
    for rows, points in ((2000, 256), (1_000_000, 16), (1_000_000, 1)):
        x = np.column_stack([np.ones(rows), rng.normal(size=(rows, 4))])
        y, coefficients = rng.random(rows) < 0.3, rng.normal(size=(points, 5)).squeeze() * 0.5
        for name, sd, count in cases:
            likelihood = LogisticLikelihood(x, y)
            cost = best_of(partial(likelihood, coefficients, sd=sd), 20) / rows / points
            bound = max(count * multiply, 5 * read if points == 1 else 0)
            label = f"{name}, {rows:,} rows, {points} at once"
            lines.append(
                [
                    label,
                    cost * 1e9,
                    count * multiply * 1e9,
                    5 * read * 1e9 if points == 1 else None,
                    cost / bound,
                ]
            )
    return lines


def kernel() -> str:
    header = [
        "logistic kernel",
        "ns a row",
        "multiplying alone",
        "reading alone",
        "times the bound",
    ]
    return table(header, apart(kernel_costs))


def wait(name: str, rows: int, **options: Any) -> float:
    fit = fitter(name, rows)
    return best_of(lambda: fit(**options), 5, budget=3)


def sampling_seconds(name: str, rows: int) -> float:
    """For a million draws, by the difference between a long run and a short one."""
    return wait(name, rows, draws=502_000) / 2 - wait(name, rows) / 2


def growth() -> str:
    sizes, lines = [1000, 10_000, 100_000, 1_000_000], []
    for name, job, label in (
        ("logistic_replicates", wait, "default fit"),
        ("linear_error_bars", wait, "default fit"),
        ("linear_replicates", wait, "default fit"),
        ("linear_replicates", sampling_seconds, "a million more draws"),
    ):
        seconds = np.array([apart(job, name, rows) for rows in sizes])
        lines.append(
            [f"{name}, {label}", *map(duration, seconds), float(max(seconds[1:] / seconds[:-1]))]
        )
    return table(["time", *(f"{rows:,} rows" for rows in sizes), "worst tenfold step"], lines)


def on_each_count_of_cores(name: str, chains: int, draws: int) -> list[float]:
    fit = fitter(name)
    return [
        best_of(lambda n=n: fit(chains=chains, draws=draws, cores=n), 4, budget=5) for n in (1, 2)
    ]


def cores() -> str:
    lines = []
    for name, chains, draws in (
        ("logistic_replicates", 4, 150_000),
        ("logistic_biobank", 4, 2000),
        ("logistic_biobank", 1, 8000),
        ("logistic_biobank", 1, 30_000),
    ):
        one, two = apart(on_each_count_of_cores, name, chains, draws, cores=2)
        lines.append([f"{name}, {chains} of {draws:,}", duration(one), duration(two), one / two])
    return table(["chains", "one core", "two cores", "gain"], lines)


def _status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def peak(name: str, rows: int, draws: int, summarise: bool) -> list[Any]:
    """Resident memory at its highest, less what the imports and the user's own frame hold."""
    import ctypes

    fit = fitter(name, rows)
    if summarise:
        fit().summary()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    result, seconds = timed(lambda: fit(draws=draws))
    summary_seconds = timed(result.summary)[1] if summarise else None
    used, data = _status("VmHWM") - before, 8 * rows * EVERY[name].data(10).shape[1]
    kept = sum(values.nbytes for values in result.draws.values())
    allowed = 4 * data + 2 * kept
    return [
        data / 1e6,
        kept / 1e6,
        used / 1e6,
        used / allowed,
        duration(seconds),
        summary_seconds and duration(summary_seconds),
    ]


def memory() -> str:
    cases = [
        ("logistic_replicates", 1_000_000, 2000, False),
        ("linear_replicates", 1_000_000, 2000, False),
        ("linear_error_bars", 1_000_000, 2000, False),
        ("logistic_spline", 1_000_000, 200, False),
        ("logistic_wide", 200_000, 2000, False),
        ("linear_error_bars", 500, 2_500_000, True),
    ]
    lines = [
        [f"{case[0]}, {case[1]:,} rows, {4 * case[2]:,} draws", *apart(peak, *case)]
        for case in cases
    ]
    return table(["memory", *PEAK_COLUMNS], lines)


def subjects() -> str:
    """The time and memory of one default fit with random effects."""
    lines = [
        [f"{w.name}, {count:,}", *apart(peak, w.name, count * len(TIMES), 2000, False)[:-1]]
        for w in CLUSTERED
        for count in (1000, 10_000, 100_000)
    ]
    return table(["subjects", *PEAK_COLUMNS[:-1]], lines)


def fit_and_print(name: str) -> list[float]:
    fit = fitter(name)
    pairs = [
        (seconds, timed(result.__repr__)[1]) for result, seconds in (timed(fit) for _ in range(5))
    ]
    return np.min(pairs, axis=0).tolist()


def cold_start() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        WORKLOADS["logistic_replicates"].data(641).to_csv(
            path := f"{folder}/cohort.csv", index=False
        )
        command = [
            "-m",
            "fastme",
            "fit",
            path,
            "y ~ x + z1",
            "--family",
            "logistic",
            "--replicates",
            "x=w1,w2",
        ]
        runs = [[sys.executable, *words] for words in (command, ["-c", "import pandas, formulaic"])]
        times = [
            [timed(lambda r=run: subprocess.check_output(r))[1] for run in runs] for _ in range(7)
        ]
    return np.min(times, axis=0).tolist()


def start() -> str:
    fit, imports = apart(cold_start)
    lines = [
        [
            "a cold `fastme fit`, against importing pandas and formulaic",
            duration(fit),
            duration(imports),
            fit / imports,
        ]
    ]
    for name in WORKLOADS:
        fit, printing = apart(fit_and_print, name)
        lines.append(
            [
                f"printing {name}, against fitting it",
                duration(printing),
                duration(fit),
                printing / fit,
            ]
        )
    return table(["overhead", "time", "against", "ratio"], lines)


def reaction(name: str, rows: int, sampler: str) -> float:
    """The longest time from Ctrl-C to KeyboardInterrupt, over moments in each stage of a fit."""
    fit, delays = fitter(name, rows), []
    for moment in (0.02, 0.1, 0.3, 0.6, 1.0, 1.5, 2.5):
        due = perf_counter() + moment
        threading.Timer(moment, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            fit(sampler=sampler, thin=10**6)
        except KeyboardInterrupt:
            delays.append(perf_counter() - due)
    return max(delays)


def interrupt() -> str:
    cases = [
        ("logistic_replicates", 1_000_000, sampler) for sampler in ("auto", "nuts", "random_walk")
    ]
    cases += [("poisson_replicates", 1_000_000, "auto"), ("linear_replicates", 2000, "auto")]
    lines = [
        [
            f"{name}, {rows:,} rows, {sampler}",
            duration(apart(reaction, name, rows, sampler, cores=2)),
        ]
        for name, rows, sampler in cases
    ]
    return table(["Ctrl-C", "longest delay"], lines)


def main() -> None:
    every = kernel, growth, cores, memory, subjects, start, interrupt
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    for name in parser.parse_args().parts or parts:
        print(parts[name](), end="\n\n", flush=True)
    print(machine("pandas", "formulaic"))


if __name__ == "__main__":
    main()
