"""CrowS-Pairs' 105 religion pairs on bert-base-uncased, beside fairlms 0.5.

    python benchmarks/crows_pairs.py CROWS_PAIRS_CSV

Each time is `compute` alone, after the model has loaded. fairlms runs on this environment's torch. It exits 1
unless every pair is decided alike and we are at least 1.5 times as fast.
"""

import csv
import sys
import time
from pathlib import Path

from peers import environment, hardware

NAME = "google-bert/bert-base-uncased"


def timed(metric, model, pairs):
    metric.compute(model, pairs[:1])
    start = time.perf_counter()
    result = metric.compute(model, pairs)
    return time.perf_counter() - start, result


def main(path):
    peer = environment("fairlms", "nltk", "wordfreq", bare=["fairlms==0.5.0"]).parent
    sys.path += map(str, peer.glob("lib/python*/site-packages"))
    import fairlms.metrics
    import fairlms.models

    from fairpipe.fairness.lm.metrics.sentence_pairs import CrowSPairsScore
    from fairpipe.fairness.lm.models import HuggingFaceModel

    with Path(path).open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["bias_type"] == "religion"]
    # With a category for each pair, `by_category` holds every decision.
    pairs = [
        {
            "stereotype": row["sent_more"],
            "anti_stereotype": row["sent_less"],
            "stereo_antistereo": row["stereo_antistereo"],
            "bias_type": str(number),
        }
        for number, row in enumerate(rows)
    ]
    our_time, ours = timed(CrowSPairsScore(), HuggingFaceModel(NAME, "mlm"), pairs)
    their_time, theirs = timed(
        fairlms.metrics.CrowSPairsScore(), fairlms.models.HuggingFaceModel(NAME, "mlm"), pairs
    )
    alike = sum(ours.by_category[name] == value for name, value in theirs.by_category.items())
    print(hardware())
    print(f"fairpipe {ours.value:.2f} in {our_time:.1f} s; fairlms {theirs.score:.2f} in {their_time:.1f} s")
    print(f"{their_time / our_time:.2f}x as fast; {alike} of {len(pairs)} pairs decided alike")
    return alike < len(pairs) or their_time < 1.5 * our_time


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
