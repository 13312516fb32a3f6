"""Measure models of texts and images, and write the tables of docs/benchmarks.md."""

import argparse
import importlib
import re
import sys
from pathlib import Path

from benchmarks import jobs, sets, tables

USUAL = ("laws", "accuracy", "labels", "runtime", "footprint", "history")
PARTS = (*USUAL, "baselines", "kinds", "paper", "teacher", "picking", "taxonomy", "watching")
PARTS += ("pool", "records")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="run the jobs whose names match this pattern")
    parser.add_argument("--workers", type=int, default=1, help="jobs at once; 1 to time them")
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}.")
    if args.write and sets.DEV:
        parser.error("The manual takes figures from test sets only. Unset BENCH_DEV.")
    parts = [importlib.import_module(f"benchmarks.{name}") for name in args.parts or USUAL]
    chosen = [job for part in parts for job in part.JOBS if re.search(args.only, job.name)]
    well = jobs.run(chosen, args.data, args.workers)
    if args.write:
        jobs.publish([job for part in parts for job in part.JOBS])
    for part in parts:
        for name, text in part.tables().items():
            print(f"\n{name}\n\n{text}")
            if args.write:
                tables.publish(name, text)
        if args.write and hasattr(part, "plot"):
            part.plot(tables.DOCS / "img")
        print(f"\n{jobs.origins()}")
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
