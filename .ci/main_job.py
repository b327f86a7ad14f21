"""Use an installed fastme as a new user would, with none of the extras, and check the answers."""

import ctypes
import math
import os
import platform
import subprocess
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
from scipy import LowLevelCallable, special

import fastme
from fastme import backend
from fastme._core import simd


def check_files() -> None:
    package = Path(fastme.__file__).resolve().parent
    assert package.is_relative_to(Path(sysconfig.get_path("platlib")).resolve()), package
    source = Path(__file__).parents[1] / "fastme"
    for pattern in ("py.typed", "*.pyi", "*.pxd", "*.pxi", "*.h"):
        for path in source.rglob(pattern):
            assert (package / path.relative_to(source)).exists(), f"{path} wasn't installed"


def check_fit() -> None:
    for family in ("gaussian", "logistic", "poisson"):
        cohort = fastme.simulate.replicates(5000, family=family, seed=1)
        fit = cohort.fit(seed=1)
        slope = fit.summary().loc["x"]
        assert abs(slope["mean"] - cohort.truth["x"]) < 4 * slope["sd"], fit
        assert abs(slope["naive"] - cohort.truth["x"]) > 4 * slope["naive_sd"], fit
        assert slope["r_hat"] < 1.01, fit
    print(fit)


def check_backend() -> None:
    draws = backend.truncated_normal(0, np.ones(100_000), 0, np.inf, seed=1)
    assert abs(draws.mean() - math.sqrt(2 / math.pi)) < 4 * draws.std() / math.sqrt(len(draws))
    value = backend.logistic_loglik([1.0], draws[:, None], np.ones(len(draws)))
    assert math.isclose(value, special.log_expit(draws).sum(), rel_tol=1e-10)

    signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.POINTER(ctypes.c_double))
    normal = LowLevelCallable(signature(lambda _, x: -0.5 * (x[0] - 3) ** 2))
    assert abs(backend.sample(normal, [0], seed=1).draws.mean() - 3) < 4 / math.sqrt(1000)


def check_command_line() -> None:
    """Once for each instruction set; and on Stata's labels, which rest on pandas' internals."""
    program = Path(sysconfig.get_path("scripts"), "fastme")
    with tempfile.TemporaryDirectory() as folder:
        data = fastme.simulate.replicates(500, seed=1).data.assign(k=np.arange(500) % 2)
        data.to_csv(Path(folder, "study.csv"), index=False)
        command = [program, "fit", "study.csv", "y ~ x + z", "--replicates", "x=w1,w2", "--seed=1"]
        data.to_stata(Path(folder, "study.dta"), value_labels={"k": {0: "No", 1: "Yes"}})
        labelled = subprocess.check_output([program, "fit", "study.dta", "y ~ k"], cwd=folder)
        assert b"k[T.Yes]" in labelled, labelled
        for name in simd.available():
            settings = os.environ | {"FASTME_SIMD": name}
            printed = subprocess.check_output(command, cwd=folder, env=settings)
            assert b"Intercept" in printed, printed


if __name__ == "__main__":
    for check in (check_files, check_fit, check_backend, check_command_line):
        check()
    names = ("numpy", "scipy", "pandas", "formulaic", "arviz-stats", "tqdm")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    print(f"Passed on Python {platform.python_version()}, {versions}; {simd.available()}")
