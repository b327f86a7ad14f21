"""Run chains on threads, while the main thread shows progress and listens for Ctrl-C."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from time import perf_counter
from typing import Any, TypeVar

from fastme._core.density import Monitor
from fastme.sampling.settings import Settings

Result = TypeVar("Result")

POLL_SECONDS = 0.1
QUIET_SECONDS = 1.0


class Progress:
    """A bar for one fit, which appears only once the fit has run for a second."""

    def __init__(self, wanted: bool | None) -> None:
        self._wanted = wanted
        self._started = perf_counter()
        self._bar: Any = None

    def show(self, label: str, done: int, total: int) -> None:
        if self._bar is None and self._is_due():
            from tqdm import tqdm

            self._bar = tqdm(desc=label, total=total, initial=done, leave=False, unit_scale=True)
        if self._bar is not None:
            self._bar.update(min(done, total) - self._bar.n)  # the last batch may overshoot

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _is_due(self) -> bool:
        if perf_counter() - self._started < QUIET_SECONDS:
            return False
        if self._wanted is not None:
            return self._wanted
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def run_on_threads[Result](
    tasks: Sequence[Callable[[Monitor], Result]],
    settings: Settings,
    steps: int,
    progress: Progress | None = None,
    label: str = "Sampling",
) -> list[Result]:
    """Call each task with its own monitor, on which it counts up to `steps`.

    An exception in a task, or Ctrl-C, stops them all and reaches the caller.
    """
    progress = progress or Progress(settings.progress)
    monitors = [Monitor() for _ in tasks]
    pool = ThreadPoolExecutor(min(settings.threads, len(tasks)), "fastme")
    try:
        futures = [
            pool.submit(task, monitor) for task, monitor in zip(tasks, monitors, strict=True)
        ]
        while True:
            finished, running = wait(futures, POLL_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            if not running:
                return [future.result() for future in futures]
            progress.show(label, sum(monitor.done for monitor in monitors), steps * len(tasks))
    finally:
        for monitor in monitors:
            monitor.stop()
        pool.shutdown(cancel_futures=True)
        progress.clear()
