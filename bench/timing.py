"""What the benchmark scripts share: one core, best-of timing, tables, and the machine's details."""

import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def pin_to_one_core() -> None:
    """Confine this script and its children to one core. Call it first in `main`.

    Libraries size their thread pools on import, so the script is started afresh if need be.
    Only Linux can pin a process; elsewhere this only limits the pools.
    """
    was_confined = all(os.environ.get(name) == "1" for name in THREAD_LIMITS)
    if hasattr(os, "sched_setaffinity"):
        allowed = os.sched_getaffinity(0)
        was_confined &= len(allowed) == 1
        os.sched_setaffinity(0, {max(allowed)})
    if not was_confined:
        sys.stdout.flush()
        os.execve(sys.executable, sys.orig_argv, os.environ | dict.fromkeys(THREAD_LIMITS, "1"))


def timed[T](call: Callable[[], T]) -> tuple[T, float]:
    """The result of one call, and its wall time in seconds."""
    start = perf_counter()
    result = call()
    return result, perf_counter() - start


def best_of(call: Callable[[], object], repeats: int = 5, budget: float = 2.0) -> float:
    """The least of `repeats` timings of one call, in seconds; fewer once `budget` is spent.

    A call too quick for the clock is timed in batches of about 10 ms.
    """
    best = spent = timed(call)[1]
    for _ in range(repeats - 1):
        if spent > budget:
            break
        batch = max(1, int(0.01 / max(best, 1e-7)))
        start = perf_counter()
        for _ in range(batch):
            call()
        seconds = perf_counter() - start
        best, spent = min(best, seconds / batch), spent + seconds
    return best


def figure(value: float) -> str:
    """Three significant digits, with thousands separated: 1,230,000 or 0.0123."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:#.3g}"


def duration(seconds: float) -> str:
    """A time in the unit that suits it, such as 12.3 ms."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds / 1e-9)} ns"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table that also lines up in a terminal. Floats get three digits, None a dash."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "| "
        + " | ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:], strict=True)])
        + " |"
        for line in lines
    )


def marked(page: str, name: str) -> re.Match[str]:
    """Its group is what stands between <!-- name --> and the next <!-- end -->."""
    if found := re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", page, re.DOTALL):
        return found
    raise SystemExit(f"The page has no <!-- {name} --> ... <!-- end --> for its table.")


def with_tables(page: str, tables: dict[str, str]) -> str:
    """Replace what is marked with each name."""
    for name, text in tables.items():
        start, end = marked(page, name).span(1)
        page = f"{page[:start]}\n{text}\n\n{page[end:]}"
    return page


def _cell(value: object) -> str:
    if isinstance(value, float):
        return figure(value)
    return "-" if value is None else str(value)


def machine(*packages: str) -> str:
    """The processor, the cores in use, and the versions of Python, NumPy, SciPy and `packages`."""
    import fastme

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parts = [f"Python {platform.python_version()}", f"fastme {fastme.__version__}"]
    parts += [f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", *packages)]
    overrides = ("FASTME_SIMD", "OPENBLAS_CORETYPE")
    parts += [f"{name}={os.environ[name]}" for name in overrides if name in os.environ]
    return f"{_processor()}, {cores} core{'s' * (cores != 1)}; {', '.join(parts)}"


def _processor() -> str:
    if not (cpuinfo := Path("/proc/cpuinfo")).exists():
        return platform.processor() or platform.machine()
    pairs = (line.partition(":") for line in cpuinfo.read_text().splitlines())
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    flags = fields.get("flags", "").split()
    vectors = " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    return fields.get("model name", platform.machine()) + vectors
