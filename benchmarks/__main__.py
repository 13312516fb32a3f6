"""Measure models and maps, and write the manual's tables."""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import jobs, manual, sets

# Their tables are printed, and are not in the manual. Those of `baselines` are part of `accuracy`.
PARTS = (*manual.PARTS, "baselines", "earlier", "history", "kinds")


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
    parts = [*map(manual.part, args.parts or manual.PARTS)]
    chosen = [job for part in parts for job in part.JOBS if re.search(args.only, job.name)]
    well = jobs.run(chosen, args.data, args.workers)
    for part in parts:
        for name, text in part.tables().items():
            print(f"\n{name}\n\n{text}")
        used = jobs.used()
        if old := [job.name for job in part.JOBS if job.name in used and not job.file.exists()]:
            print(f"\nOther code measured: {', '.join(old)}")
    if args.write:
        manual.write()
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
