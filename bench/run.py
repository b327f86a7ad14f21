"""Measure fastme beside whichever of NumPyro and nutpie are installed, on one core.

The rate is the least bulk ESS among the outcome's parameters, per second. fastme is charged for
the whole call. The peers are charged only for their draws, not for compiling or warming up.

The wait is the first call in a process that has done its imports, compilation included: fastme's
defaults (4 chains of 2,000), or 4 chains of 1,000 after the peer's usual warm-up. PyTensor keeps
compiled code on disk, so nutpie waits longer the first time that this script runs.

Exits with status 1 if a cell fails, fastme warns, or the posteriors disagree.
"""

import argparse
import contextlib
import importlib
import importlib.util
import json
import platform
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from peers import problem
from peers.cells import PEERS, Cell, cells
from timing import best_of, duration, figure, machine, pin_to_one_core, table, timed, with_tables
from workloads import CLUSTERED, CURVES, EVERY, MAIN

with contextlib.suppress(ModuleNotFoundError):  # the peers' Python needn't have it
    import fastme

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "speed.md"
TABLES = {"curves": CURVES, "clusters": CLUSTERED}  # by their markers in PAGE
FORMS = ("latent", "collapsed")
MOST_DRAWS = 500_000  # a chain, in a rate run: the ESS of more takes too long to compute
MOST_PEER_DRAWS = 20_000

# Priors differ a little, and fastme also estimates the visits' shifts and error correlations.
MEAN_TOLERANCE = 0.3  # posterior sds
SD_TOLERANCE = 0.1  # on the log scale
MONTE_CARLO_ERRORS = 4  # allowed on top of each


@dataclass(frozen=True)
class Result:
    """One cell's figures. `posterior` holds each parameter's mean, sd, bulk ESS and tail ESS."""

    workload: str
    sampler: str
    form: str
    posterior: dict[str, dict[str, float]]
    draws: int
    seconds: float
    wait: float
    details: dict

    def rate(self, kind: str = "bulk") -> float:
        return min(row[kind] for row in self.posterior.values()) / self.seconds


def describe(draws: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    from arviz_stats.base import array_stats

    return {
        name: {
            "mean": float(values.mean()),
            "sd": float(values.std()),
            "bulk": float(array_stats.ess(values, method="bulk")),
            "tail": float(array_stats.ess(values, method="tail", prob=(0.05, 0.95))),
        }
        for name, values in draws.items()
    }


def measure_fastme(name: str, target: float, seed: int) -> Result:
    workload = EVERY[name]
    arguments = workload.arguments() | {"robust": False}  # the model that the peers fit
    fit = partial(fastme.fit, data=workload.data(), **arguments, seed=seed)
    result, wait = timed(fit)
    warnings = result.info["warnings"]
    again = best_of(fit, budget=0.5)
    draws, seconds = result.draws["Intercept"].shape[1], wait
    target = max(target, min(8 * again, 4 * target))  # longer where the set-up is long
    while seconds < 0.7 * target and draws < MOST_DRAWS:
        draws = min(MOST_DRAWS, int(draws * target / seconds))
        del result  # so that two long runs are never in memory at once
        result, seconds = timed(partial(fit, draws=draws))
    kept = {parameter: result.draws[parameter] for parameter in workload.truth}
    details = {"later_wait": again, "method": result.info["sampler"], "warnings": warnings}
    return Result(
        name, "fastme", "", describe(kept), kept["Intercept"].size, seconds, wait, details
    )


def measure_peer(cell: Cell, target: float, seed: int) -> Result:
    peer = importlib.import_module(f"peers.with_{cell.peer}")
    task = problem.load(cell.workload, EVERY[cell.workload].data(), cell.form)
    sample, compiling = timed(lambda: peer.compile_model(task, cell, seed))
    run, sampling = timed(lambda: sample(cell.draws))
    longer = min(int(target / 2 / run.seconds), MOST_PEER_DRAWS // cell.draws)
    if longer > 1:  # too quick to time well
        run = sample(longer * cell.draws)
    return Result(
        cell.workload,
        cell.peer,
        cell.form,
        describe(task.named(run.draws)),
        run.draws[:, :, 0].size,
        run.seconds,
        compiling + sampling,
        asdict(cell)
        | {"compiling": compiling, "divergences": run.divergences, "shortened": cell.is_shortened},
    )


def measure_here(args: argparse.Namespace) -> None:
    """Print one cell's result as JSON, and nothing else."""
    name, sampler, form = args.cell
    with contextlib.redirect_stdout(sys.stderr):
        if sampler == "fastme":
            result = measure_fastme(name, args.seconds, args.seed)
        else:
            cell = next(c for c in cells(name) if (c.peer, c.form) == (sampler, form))
            result = measure_peer(cell, args.seconds, args.seed)
    print(json.dumps(asdict(result)))


def installed_peers() -> dict[str, str]:
    """Each peer that this Python has, with its packages' versions."""
    return {
        peer: ", ".join(f"{package} {metadata.version(package)}" for package in packages)
        for peer, packages in PEERS.items()
        if all(map(importlib.util.find_spec, packages))
    }


def run_apart(python: str | None, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run this script under another Python, or this one."""
    command = [python or sys.executable, __file__, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def find_peers(args: argparse.Namespace) -> tuple[list[str], str]:
    """The peers to run, and a line on the machine and the versions."""
    if args.no_peers:
        return [], machine()
    if not args.peer_python:
        peers = installed_peers()
        return list(peers), ", ".join([machine(), *peers.values()])
    child = run_apart(args.peer_python, "--installed")
    version, peers = json.loads(child.stdout) if child.returncode == 0 else ("", {})
    if not peers:
        sys.exit(f"{child.stderr}{args.peer_python} needs the packages of bench/requirements.txt.")
    return list(peers), ", ".join([f"{machine()}; peers on Python {version}", *peers.values()])


def measure_apart(name: str, sampler: str, form: str, args: argparse.Namespace) -> Result | None:
    """Measure a cell in a process of its own. None, with the reason on stderr, if it fails."""
    python = None if sampler == "fastme" else args.peer_python
    options = ["--cell", name, sampler, form]
    options += ["--seconds", str(args.seconds), "--seed", str(args.seed)]
    print(f"{name} {sampler} {form}".strip(), end=": ", file=sys.stderr, flush=True)
    child, seconds = timed(lambda: run_apart(python, *options))
    if child.returncode:
        print(f"failed with status {child.returncode}\n{child.stderr[-2000:]}", file=sys.stderr)
        return None
    result = Result(**json.loads(child.stdout))
    print(f"{figure(result.rate())} ESS/s (took {seconds:.0f} s)", file=sys.stderr)
    return result


@dataclass(frozen=True)
class Comparison:
    """fastme's result on a workload, and the peers'."""

    ours: Result
    peers: list[Result]

    def best(self, form: str, kind: str = "bulk") -> Result | None:
        rivals = [peer for peer in self.peers if peer.form == form]
        return max(rivals, key=lambda peer: peer.rate(kind), default=None)

    def ratio(self, form: str, kind: str = "bulk") -> float | None:
        best = self.best(form, kind)
        return self.ours.rate(kind) / best.rate(kind) if best else None

    def disagreements(self) -> list[str]:
        found = []
        for peer in self.peers:
            for name, ours in self.ours.posterior.items():
                theirs = peer.posterior[name]
                error = np.sqrt(sum(1 / min(row["bulk"], row["tail"]) for row in (ours, theirs)))
                slack = MONTE_CARLO_ERRORS * error
                if not (
                    abs(theirs["mean"] - ours["mean"]) / ours["sd"] < MEAN_TOLERANCE + slack
                    and abs(np.log(theirs["sd"] / ours["sd"])) < SD_TOLERANCE + slack
                ):
                    found.append(
                        f"{peer.workload}, {name}: fastme has {ours['mean']:.4g} "
                        f"(sd {ours['sd']:.2g}), {peer.form} {peer.sampler} "
                        f"{theirs['mean']:.4g} (sd {theirs['sd']:.2g})"
                    )
        return found

    def largest_gap(self) -> float:
        """The furthest that a peer's mean lies from ours, in posterior sds."""
        return max(
            abs(peer.posterior[name]["mean"] - ours["mean"]) / ours["sd"]
            for peer in self.peers
            for name, ours in self.ours.posterior.items()
        )


def rate_table(comparisons: list[Comparison], kind: str) -> str:
    rows: list[list[object]] = []
    for comparison in comparisons:
        rows.append([comparison.ours.workload, comparison.ours.rate(kind)])
        for form in FORMS:
            best = comparison.best(form, kind)
            label = f"{figure(best.rate(kind))} ({best.sampler})" if best else None
            rows[-1] += [label, comparison.ratio(form, kind)]
    main = [c for c in comparisons if EVERY[c.ours.workload] in MAIN]
    if any(c.peers for c in main):
        rows.append(["geometric mean, logistic and linear", None])
        for form in FORMS:
            ratios = [ratio for c in main if (ratio := c.ratio(form, kind))]
            rows[-1] += [None, geometric_mean(ratios) if ratios else None]
    header = ["workload", "fastme", "best latent peer", "ratio", "best collapsed peer", "ratio"]
    return table(header, rows)


def wait_table(comparisons: list[Comparison]) -> str:
    rows = []
    for comparison in comparisons:
        ours = comparison.ours
        row = [ours.workload, duration(ours.wait), duration(ours.details["later_wait"]), None, None]
        if comparison.peers:
            best = min(comparison.peers, key=lambda peer: peer.wait)
            over = "over " * best.details["shortened"]
            row[3] = f"{over}{duration(best.wait)} ({best.form} {best.sampler})"
            row[4] = over + figure(best.wait / ours.wait)
        rows.append(row)
    return table(["workload", "fastme", "its later calls", "quickest peer", "ratio"], rows)


def latent_table(comparisons: list[Comparison]) -> str:
    """Rates and waits side by side, for workloads that have no collapsed peer."""
    rows = []
    for comparison in comparisons:
        ours, best = comparison.ours, comparison.best("latent")
        quickest = min(comparison.peers, key=lambda peer: peer.wait)
        rates = [ours.rate(), f"{figure(best.rate())} ({best.sampler})", comparison.ratio("latent")]
        waits = [duration(ours.wait), f"{duration(quickest.wait)} ({quickest.sampler})"]
        rows.append([ours.workload, *rates, *waits, quickest.wait / ours.wait])
    header = ["fastme's ESS/s", "best peer", "ratio", "fastme's wait", "quickest peer", "ratio"]
    return table(["workload", *header], rows)


def tables_of(names: list[str]) -> list[str]:
    """The page's tables whose workloads are all among these."""
    return [marker for marker, group in TABLES.items() if all(w.name in names for w in group)]


def write_page(comparisons: list[Comparison], hardware: str) -> None:
    compared = {c.ours.workload: c for c in comparisons if c.peers}
    tables = {
        marker: f"{latent_table([compared[w.name] for w in TABLES[marker]])}\n\n{hardware}"
        for marker in tables_of(list(compared))
    }
    if not tables:
        sys.exit("Nothing was written: a table needs every one of its workloads, and a peer.")
    PAGE.write_text(with_tables(PAGE.read_text("utf-8"), tables), "utf-8")


def report(comparisons: list[Comparison]) -> None:
    print(f"\nThe rate: least bulk ESS a second\n\n{rate_table(comparisons, 'bulk')}")
    print(f"\nLeast tail ESS a second\n\n{rate_table(comparisons, 'tail')}")
    print(f"\nThe wait: one call with default settings\n\n{wait_table(comparisons)}")
    if gaps := [c.largest_gap() for c in comparisons if c.peers]:
        print(
            "\nRates charge fastme for the whole call, and the peers only for their draws after "
            'compiling and warm-up. "over" marks a peer that ran one chain, not four. '
            f"The largest gap between posterior means is {max(gaps):.2f} sd."
        )


def write_json(comparisons: list[Comparison], hardware: str, path: Path) -> None:
    results = [result for c in comparisons for result in (c.ours, *c.peers)]
    records = [asdict(r) | {"rate": r.rate(), "tail_rate": r.rate("tail")} for r in results]
    path.write_text(json.dumps({"machine": hardware, "cells": records}, indent=1))


def draw_chart(comparisons: list[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure

    series = (
        (
            "best peer, a latent for each row",
            "s",
            "#777777",
            [c.best("latent") for c in comparisons],
        ),
        (
            "best peer, collapsed by hand",
            "D",
            "#E69F00",
            [c.best("collapsed") for c in comparisons],
        ),
        ("fastme", "o", "#0072B2", [c.ours for c in comparisons]),
    )
    chart = Figure(figsize=(8, 1.4 + 0.38 * len(comparisons)), layout="constrained")
    axes = chart.subplots()
    for label, marker, colour, results in series:
        if points := [(result.rate(), row) for row, result in enumerate(results) if result]:
            axes.plot(*zip(*points, strict=True), marker, color=colour, markersize=8, label=label)
    axes.set_yticks(range(len(comparisons)), [c.ours.workload for c in comparisons])
    axes.set(xscale="log", xlabel="effective draws a second, on one core")
    axes.set_ylim(len(comparisons) - 0.5, -0.5)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(loc="outside upper center", ncols=3, frameon=False)
    chart.savefig(path, dpi=130)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("filter", nargs="*", help="run only the workloads whose names contain one of these")
    add("--no-peers", action="store_true", help="measure fastme alone")
    add("--peer-python", metavar="PYTHON", help="run the peers under this Python")
    add("--all", action="store_true", help="also run the costly cells of the slower peer")
    add("--seconds", type=float, default=2.0, help="about how long a rate run lasts (default 2)")
    add("--seed", type=int, default=1)
    add("--json", type=Path, metavar="FILE", help="write every cell's figures here")
    add("--chart", type=Path, metavar="FILE", help="draw the rates here, as a PNG")
    add("--write", action="store_true", help="rewrite docs/speed.md's curves or clusters")
    add("--cell", nargs=3, help=argparse.SUPPRESS)
    add("--installed", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.names = [name for name in EVERY if any(part in name for part in args.filter or [""])]
    if not args.names:
        parser.error(f"the filter matches none of {', '.join(EVERY)}")
    for path in (args.json, args.chart):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if args.peer_python and not shutil.which(args.peer_python):
        parser.error(f"there is no program {args.peer_python}")
    if args.write:  # so that a missing marker shows before the run
        with_tables(PAGE.read_text("utf-8"), dict.fromkeys(tables_of(args.names), ""))
    return args


def main() -> int:
    args = parse_arguments()
    pin_to_one_core()
    if args.cell:
        measure_here(args)
        return 0
    if args.installed:
        print(json.dumps([platform.python_version(), installed_peers()]))
        return 0
    peers, hardware = find_peers(args)
    print(hardware, flush=True)
    comparisons, problems = [], []
    for name in args.names:
        if not (ours := measure_apart(name, "fastme", "", args)):
            problems.append(f"{name}: fastme failed")
            continue
        comparisons.append(comparison := Comparison(ours, []))
        for cell in cells(name):
            if cell.peer in peers and (args.all or not cell.optional):
                if result := measure_apart(name, cell.peer, cell.form, args):
                    comparison.peers.append(result)
                else:
                    problems.append(f"{name}: {cell.form} {cell.peer} failed")
        problems += [f"{name}: {warning}" for warning in ours.details["warnings"]]
        problems += comparison.disagreements()
        if args.json:  # after each workload, so that a run cut short keeps its figures
            write_json(comparisons, hardware, args.json)
    report(comparisons)
    for line in problems:
        print(f"Problem: {line}")
    if args.chart and comparisons:
        draw_chart(comparisons, args.chart)
    if args.write and problems:
        print("Nothing was written.")
    elif args.write:
        write_page(comparisons, hardware)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
