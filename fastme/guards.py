"""What every public call needs of the process: NumPy's usual settings, and enough memory."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np

from fastme.exceptions import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SMALL = 2**24  # bytes that any process which has loaded NumPy can spare
CONTROL_GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def guarded[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Run with NumPy's default reactions, as a tail that underflows to 0 is no error here."""

    @wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            with np.errstate(all="warn", under="ignore"):
                return function(*arguments, **options)
        except MemoryError:
            raise InputError(
                f"This needs more memory than is free, of the {memory_limit() / 1e9:.1f} GB that "
                "the process may use. Use fewer draws or rows, or raise the limit."
            ) from None

    return run


def check_memory(numbers: int, what: str, remedy: str) -> None:
    """Refuse to make so many doubles that they would fill half of the memory."""
    if (needed := 8 * numbers) > SMALL and needed > (limit := memory_limit()) / 2:
        raise InputError(
            f"{what} need {needed / 1e9:,.1f} GB, more than half of the {limit / 1e9:.1f} GB of "
            f"memory that this process may use. {remedy}"
        )


def memory_limit() -> int:
    """The machine's memory, or a lower cap from `ulimit`, a container or a job scheduler."""
    if sys.platform == "win32":
        return 64 * 10**9  # it has none of the means below
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(cap for cap in (machine, *caps, *_group_caps()) if cap > 0)


def _group_caps() -> Iterator[int]:
    """Those of Linux's control groups, in either version: the process's own and its ancestors'."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for file in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int((CONTROL_GROUPS / file).read_text())
