"""Print the table of false passes, and exit 1 if a row misses its target.

python -m benchmarks.false_passes [tables models llm instruments] [--simulations 200] [--only TEXT]
"""

import argparse
import importlib
import sys

from benchmarks.false_passes.harness import LEAST_FAIR_PASSES, MOST_FALSE_PASSES

AUDITS = ("tables", "models", "llm", "instruments")
HEADER = "| The evidence | Metric | Runs | Unfair passes | Fair passes |\n|---|---|--:|--:|--:|"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audits", nargs="*", default=AUDITS)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--only", default="", help="Run the spoilings whose name holds this text.")
    options = parser.parse_args()
    missed = False
    for audit in options.audits:
        print(f"\n{audit}\n\n{HEADER}")
        for spoiling in importlib.import_module(f"benchmarks.false_passes.{audit}").SPOILINGS:
            if options.only not in spoiling.name:
                continue
            runs = max(1, options.simulations // spoiling.cost)
            unfair, fair = (spoiling.pass_rate(planted, runs) for planted in (True, False))
            miss = unfair > MOST_FALSE_PASSES or (spoiling.harmless and fair < LEAST_FAIR_PASSES)
            missed |= miss
            shown = f"**{fair:.1%}**" if spoiling.harmless else f"{fair:.1%}"
            row = f"| {spoiling.name} | `{spoiling.metric}` | {runs} | {unfair:.1%} | {shown} |"
            print(row + " MISSED" * miss, flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
