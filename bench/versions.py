"""Time default fits of the workloads beside another installation of fastme, on one core.

python bench/versions.py --against /path/to/another/python
"""

import argparse
import subprocess
import sys
from pathlib import Path

from timing import duration, machine, pin_to_one_core, table, timed, with_tables

PAGE = Path(__file__).resolve().parent.parent / "docs" / "speed.md"
SEEDS = 5


def serve() -> None:
    """Answer each line of a workload and a seed with the seconds of one default fit."""
    from workloads import NEGATIVE_BINOMIAL, WORKLOADS

    import fastme

    for line in sys.stdin:
        name, seed = line.split()
        workload = WORKLOADS.get(name, NEGATIVE_BINOMIAL)
        arguments = workload.arguments() | {
            "data": workload.data(seed=int(seed)),
            "seed": int(seed),
        }
        print(timed(lambda: fastme.fit(**arguments))[1], flush=True)  # noqa: B023


def main() -> None:
    pin_to_one_core()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", help="the Python of the other installation")
    parser.add_argument("--write", action="store_true", help="rewrite the table in docs/speed.md")
    options = parser.parse_args()
    if not options.against:
        return serve()
    from workloads import NEGATIVE_BINOMIAL, WORKLOADS

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([python, __file__], **pipes)
        for python in (options.against, sys.executable)
    ]

    def ask(worker: subprocess.Popen, name: str, seed: int) -> float:
        print(name, seed, file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    rows = []
    for name in (*WORKLOADS, NEGATIVE_BINOMIAL.name):
        totals = [0.0, 0.0]
        for seed in range(SEEDS):  # taking turns, so that both meet the same machine
            times = [[ask(worker, name, seed) for worker in workers]]
            times += [
                [ask(worker, name, seed) for worker in workers]
                for _ in range(6 * (times[0][0] < 0.5))
            ]
            totals = [total + min(own) for total, *own in zip(totals, *times, strict=True)]
        rows.append([name, *(duration(total / SEEDS) for total in totals), totals[1] / totals[0]])
    for worker in workers:
        worker.communicate()
    text = f"{table(['workload', 'the other', 'this one', 'ratio'], rows)}\n\n{machine()}"
    print(text)
    if options.write:
        PAGE.write_text(with_tables(PAGE.read_text("utf-8"), {"versions": text}), "utf-8")


if __name__ == "__main__":
    main()
