"""What the command writes: JSON, the draws and the plot. A file is written whole or not at all."""

import csv
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fastme
from fastme.exceptions import InputError
lazy from fastme.results.fit import Fit

PLOT_FORMATS = (".png", ".pdf", ".svg")
_ROWS_AT_ONCE = 50_000


def check_targets(targets: Mapping[str, Path | None], source: Path | None = None) -> None:
    """Refuse, before any time is spent on a fit, a file that can't or mustn't be written."""
    taken = {"the data file": source} if source else {}
    for flag, path in targets.items():
        if path is None:
            continue
        with _explained(path):
            for role, other in taken.items():
                both_exist = path.exists() and other.exists()
                if _real(path) == _real(other) or (both_exist and path.samefile(other)):
                    raise InputError(f"{flag} {path} would overwrite {role}. Choose another name.")
            if path.exists() and not path.is_file():
                raise InputError(f"{flag} {path} is a folder or a device. Give a file's name.")
            if not (folder := _real(path).parent).is_dir():
                raise InputError(f"{flag}: there is no folder {folder}. Create it first.")
            if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
                raise InputError(f"{flag}: no permission to write {path}. Choose another place.")
        taken[f"the file of {flag}"] = path


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"--plot {path} must end in one of {', '.join(PLOT_FORMATS)}.")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib: pip install matplotlib")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once the block has finished."""
    target = _real(path)
    partial = target.with_name(f".fastme-{os.urandom(8).hex()}")
    with _explained(path):
        try:
            partial.touch(exist_ok=False)
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_draws(draws: Mapping[str, np.ndarray], path: Path) -> None:
    """A column for each parameter, then .chain and .iteration, as R's posterior package reads."""
    chains, length = next(iter(draws.values())).shape
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        names = [*map(_inert, draws), ".chain", ".iteration"]
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(names)
        for chain in range(chains):
            for start in range(0, length, _ROWS_AT_ONCE):
                stop = min(start + _ROWS_AT_ONCE, length)
                columns = [values[chain, start:stop].tolist() for values in draws.values()]
                columns += [[chain + 1] * (stop - start), range(start + 1, stop + 1)]
                rows = zip(*columns, strict=True)
                file.writelines(",".join(map(str, row)) + "\n" for row in rows)


def write_plot(fit: Fit, path: Path) -> None:
    figure = fastme.plots.overview(fit)
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=150)


def as_json(
    fit: Fit, summary: pd.DataFrame, curves: Mapping[str, Any], request: Mapping[str, Any]
) -> str:
    """Strict JSON: what isn't a finite number is null."""
    record = {
        "version": fastme.__version__,
        **request,
        "summary": summary.to_dict("index"),
        "curves": curves,
        "priors": fit.priors,
        "info": fit.info,
    }
    return json.dumps(_plain(record), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _inert(name: str) -> str:
    """A name that a spreadsheet shows as text instead of running it as a formula."""
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}.") from None
