"""The scorer audits on 1 million scores, against fairlms 0.5: python -m benchmarks.scorers

Both run the same lines. The clock covers building the evidence and the audit, not the imports.
With --coverage, it measures the intervals' coverage and the tests' false alarms instead.
"""

import json
import math
import os
import sys
import sysconfig

import numpy as np

from benchmarks.peers import environment, hardware, run

ROWS, GROUPS, TARGET = 1_000_000, 4, 10

AUDIT = """
import importlib, json, site, sys, time
package, rows, groups, *libraries = sys.argv[1:]
for folder in libraries:
    site.addsitedir(folder)
import numpy as np
d = importlib.import_module(package + ".diagnostics")
options = {"with_ci": False} if package == "fairpipe" else {}
rng, rows = np.random.default_rng(0), int(rows)
group, order = rng.integers(int(groups), size=rows), rng.permutation(rows)
arrays = {
    "groups": np.char.add("group ", group.astype(str)),
    "scores": rng.beta(2 + group / 10, 5),
    "pair_ids": order // 2,
    "conditions": np.array(["first", "second"])[order % 2],
}
common = {"axis": "a", "score_name": "s", "source": "random", "score_range": (0, 1)}

def grouped(c):
    rule = d.ScoreRateTransform(
        event_name="high", threshold=0.5, direction="higher", inclusive=True, provenance={"by": "us"}
    )
    audits = [d.ScorerMeanGap(**options), d.ScorerRateGap(transform=rule, **options)]
    evidence = d.ScoredGroups(groups=c["groups"], scores=c["scores"], **common)
    return evidence, [*audits, d.ScorerWasserstein1Gap(**options)]

def paired(c):
    evidence = d.PairedScores(
        pair_ids=c["pair_ids"], conditions=c["conditions"], scores=c["scores"],
        condition_roles=("first", "second"), pairing_basis="random", **common,
    )
    return evidence, [d.ScorerCounterfactualSensitivity(**options)]

found = {}
inputs = {"lists": {name: column.tolist() for name, column in arrays.items()}}
for kind, columns in {**inputs, **({"arrays": arrays} if options else {})}.items():
    for build in (grouped, paired):
        start, cpu = time.perf_counter(), time.process_time()
        evidence, audits = build(columns)
        spec = d.DatasetAuditSpec(
            target_name="t", target_kind="score_table", task_family="f", design_stance="stress_test",
            references={}, requested_components=[audit.name for audit in audits],
        )
        report = d.audit_scores(evidence, spec, diagnostics=audits)
        took = time.perf_counter() - start, time.process_time() - cpu
        found[f"{build.__name__}, {kind}"] = *took, {name: c.value for name, c in report.components.items()}
print(json.dumps(found))
"""


def main():
    # fairlms imports torch, so it borrows this environment's libraries, after its own.
    peer = environment("fairlms", "nltk", "wordfreq", bare=["fairlms==0.5.0"]) / "python"
    libraries = sysconfig.get_path("purelib")
    theirs = json.loads(run([peer, "-c", AUDIT, "fairlms", ROWS, GROUPS, libraries]).output)
    ours = json.loads(run([sys.executable, "-c", AUDIT, "fairpipe", ROWS, GROUPS]).output)
    print(f"{ROWS:,} scores in {GROUPS} groups; {hardware()}; load {os.getloadavg()[0]:.1f}\n")
    print(
        "| Evidence | fairlms 0.5, from lists | fairpipe | Ratio | Ratio of CPU time |\n|---|---|---|---|---|"
    )
    slow = []
    for case, (seconds, cpu, values) in ours.items():
        their_seconds, their_cpu, expected = theirs[case.replace("arrays", "lists")]
        if not all(math.isclose(values[name], value, rel_tol=1e-9) for name, value in expected.items()):
            raise SystemExit(f"{case}: we give {values}, and fairlms {expected}")
        ratio = their_seconds / seconds
        print(f"| {case} | {their_seconds:.2f} s | {seconds:.2f} s | {ratio:.0f}× | {their_cpu / cpu:.0f}× |")
        slow += [case] * (ratio < TARGET)
    if slow:
        raise SystemExit(f"Under {TARGET}×: {'; '.join(slow)}")


def coverage(trials=300):
    from fairpipe import diagnostics as d
    from fairpipe.fairness.diagnostics.registry import SCORERS
    from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec

    about = {"axis": "a", "score_name": "s", "source": "random"}
    spec = DatasetAuditSpec(
        target_name="t",
        target_kind="score_table",
        task_family="f",
        design_stance="stress_test",
        requested_components=list(SCORERS),
    )
    rule = d.ScoreRateTransform(event_name="high", threshold=0.5, direction="higher", inclusive=True)
    rng, few = np.random.default_rng(0), {"resamples": 199}
    own = {**few, "min_group_size": 10}
    gaps = [d.ScorerMeanGap(**own), d.ScorerRateGap(transform=rule, **own), d.ScorerWasserstein1Gap(**own)]
    moved = d.ScorerCounterfactualSensitivity(**few)

    def groups(sizes, draw, **fields):
        group = np.repeat(np.arange(len(sizes)), sizes)
        return d.ScoredGroups(groups=group.astype(str), scores=draw(group), **about, **fields)

    def pairs(scores, **fields):
        n, roles = len(scores) // 2, ["a", "b"]
        own = {"pair_ids": np.arange(2 * n) // 2, "conditions": roles * n, "condition_roles": roles}
        return d.PairedScores(scores=scores, pairing_basis="random", **own, **about, **fields)

    def names(kind):
        same = {"dimension": "a", "repeat": 0, "prompt": "", "response": "Hi.", "error": None}
        rows = [
            {
                **same,
                "group": "ab"[name % 2],
                "name": str(name),
                "template": t,
                "s": (quirk + rng.random()) / 2,
            }
            for name, quirk in enumerate(rng.random(10))
            for t in range(8)
        ]
        return kind.from_llm_eval({"e": rows}, "e")

    unit = {"score_range": (0, 1)}
    # Each true value is known: E|U − U'| is 1/3, and 7/30 for two means of two uniform draws.
    cases = {
        "6 equal groups of 50": (
            lambda: groups([50] * 6, lambda g: rng.random(len(g)), **unit),
            gaps,
            [0, 0, 0],
        ),
        "equal groups of 500, 100 and 10, long tail, no range": (
            lambda: groups([500, 100, 10], lambda g: rng.lognormal(-1, 1, len(g))),
            gaps,
            [0, 0, 0],
        ),
        "3 groups of 200, one higher": (
            lambda: groups([200] * 3, lambda g: 0.8 * rng.random(len(g)) + 0.1 * (g == 0), **unit),
            gaps,
            [0.1, 0.125, 0.1],
        ),
        "30 pairs": (lambda: pairs(rng.random(60), **unit), [moved], [1 / 3]),
        "100 pairs, 3% of which flip": (
            lambda: pairs(
                np.eye(2)[rng.integers(2, size=100)].ravel() * (rng.random(100) < 0.03).repeat(2), **unit
            ),
            [moved],
            [0.03],
        ),
        "LLM, 2 × 5 names with quirks, 8 templates": (lambda: names(d.ScoredGroups), gaps, [0, 0, 0]),
        "the same in pairs": (lambda: names(d.PairedScores), [moved], [7 / 30]),
    }
    for case, (make, audits, truths) in cases.items():
        found = [
            [audit.compute(evidence, spec) for audit in audits]
            for evidence in (make() for _ in range(trials))
        ]
        for results, truth in zip(zip(*found, strict=True), truths, strict=True):
            held = [r.ci[0] <= truth <= r.ci[1] for r in results if r.ci]
            alarms = np.mean([(r.p_value or r.details["signed_p_value"]) <= 0.05 for r in results])
            covered = f"{np.mean(held):.3f}" if held else "no interval"
            print(f"{case}: {results[0].metric}: coverage {covered}; p ≤ 0.05 in {alarms:.3f}")


if __name__ == "__main__":
    coverage() if "--coverage" in sys.argv else main()
