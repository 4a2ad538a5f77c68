"""Record a round of the fault lab, or score failclass on the recorded logs. See docs/figures.md."""

import argparse
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)  # So that `python FOLDER` works.

parser = argparse.ArgumentParser(prog="lab", description=__doc__)
commands = parser.add_subparsers(dest="command", required=True)
recording = commands.add_parser("record", help="run a round's programs, and save their logs")
recording.add_argument("round", type=int)
recording.add_argument("ids", nargs="*", help="only these cases; the others keep their logs")
recording.add_argument("--jobs", type=int, default=2, help="cases to run at once")
reporting = commands.add_parser("report", help="replay whole lives from the saved logs")
reporting.add_argument("rounds", type=int, nargs="*", help="pooled in one table; by default, all")
reporting.add_argument("--misses", action="store_true", help="name the cases that went wrong")
args = parser.parse_args()

# Each command has its own needs: recording runs without failclass, and a report with only that.
if args.command == "record":
    from lab.record import record

    sys.exit(record(args.round, args.ids, args.jobs))
else:
    from lab.cases import load, recorded_rounds
    from lab.report import report

    if unknown := set(args.rounds) - set(recorded_rounds()):
        parser.error(f"round {min(unknown)} has not been recorded")
    numbers = sorted(set(args.rounds)) or recorded_rounds()
    cases = [case for number in numbers for case in load(number)]
    title = f"Round{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
    print(f"{title}: {report(cases, misses=args.misses)}")
