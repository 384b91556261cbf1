"""The interface is what `surface.txt` says, and holds what users of fairpipe 0.12 and fairlms 0.5 expect."""

import inspect
import re
from functools import reduce
from importlib import import_module

import pytest

from tests.contract.surface import REGENERATE, broken, promised, signature, surface

NAMES = {
    "": """FairnessAnalyzer MetricResult execute_workflow load_config load_data to_markdown_report
        assert_fairness assert_llm_fairness FairnessAnalyzer.from_dataframe MetricResult.score""",
    ".pipeline": """PipelineConfig load_config build_pipeline run_detectors apply_pipeline PipelineResult
        InstanceReweighting KamiranCaldersReweighing TunedReweighting DisparateImpactRemover ProxyDropper""",
    ".integration": "execute_workflow WorkflowResult log_fairness_metrics log_llm_eval_results",
    ".stats": "risk_ratio",
    ".llm_evals": """load_llm_eval_config run_llm_eval run_llm_fairness_check refusal_score score_bbq
        default_recorded_counterfactual_config default_recorded_refusal_config
        default_recorded_toxicity_config default_recorded_bbq_config caveat_for_cache_dir ResponseCache
        LiveLLMCallForbidden assert_no_live_llm_calls""",
    ".metrics": """list_metrics METRIC_REGISTRY WordSets ContextSets ProbeSet equal_opportunity_gap
        accuracy_disparity inference_bias_score fair_inference_score context_based_disparity WEAT SEAT CEAT
        CrowSPairsScore PseudoLogLikelihood AUL AULA StereoSetScore TopKFillDivergence LogProbabilityBias
        GroupContrastWinRate NeutralInference EqualOpportunityGap InferenceBias BBQBias AccuracyDisparity
        LexicalFrequencyProfile MorphologicalDiversity StereotypeAccuracyGap HeadShapleyConcentration
        AttributeProbeAUC TranslationSimilarity SummaryPositionBias HeadGradientBias NaturalIndirectEffect
        OccupationLogLikelihoodGap CooccurrenceAssociation NextTokenGroupShare RepresentationDivergence
        CounterfactualChangeRate CounterfactualTVD GroupPreference RecommendationSimilarity""",
    ".data": """weat_c1 weat_c2 weat_c3 weat_c4 seat_c1 seat_c2 seat_c3 seat_c4 list_word_sets get_word_set
        WORD_SET_LABELS""",
    ".models": """HuggingFaceModel OpenAIModel AnthropicModel load_masked_lm load_encoder
        load_sequence_classifier load_seq2seq load_causal_lm""",
    ".utils": "results_to_csv",
    ".diagnostics": """DatasetAuditSpec ReferenceDistribution RepresentationEvidence ScoredGroups PairedScores
        ScoreRateTransform DatasetEvidence ScorerMeanGap ScorerRateGap ScorerWasserstein1Gap
        ScorerCounterfactualSensitivity audit_representativeness audit_dataset audit_scores
        BACKEND_CONSTRUCTION_SLOTS CONSTRUCTION_BACKEND_REQUIREMENTS""",
    ".toolbench": "FAIR_EMPTY_GOLD_KINDS review_negatives",
}
GAPS = """demographic_parity_difference demographic_parity_ratio equalized_odds_difference
    equal_opportunity_difference false_positive_rate_difference predictive_parity_difference
    accuracy_parity_difference calibration_difference auc_difference mae_parity_difference"""
NAMES[""] += "".join(f" FairnessAnalyzer.{metric}" for metric in GAPS.split())

REPORTING = "--format --out --quiet --verbose"
AUDIT = f"""--config --csv --output-dir --min-group-size --train-size --random-state --mlflow-experiment
    --mlflow-run-name --no-server --refresh --profile {REPORTING}"""
COMMANDS = {
    "demo": REPORTING,
    "init": "<1>",
    "audit": AUDIT,
    "run-pipeline": AUDIT,
    "validate": f"""--csv --data --y-true --y-pred --score --cutoff --top-k --sensitive --positive-label
        --groups --bins --weight --control --columns --min-group-size --threshold --metric --policy --decide
        --ci-level --bootstrap-B --random-state --with-ci --with-effects {REPORTING}""",
    "pipeline": "--config --csv --out-csv",
    "llm-eval": f"""--config --metric --threshold --min-group-size --allow-small-samples --dry-run
        --transcripts-out --report-md --no-server {REPORTING}""",
    "record": "--config",
    "diagnose": REPORTING,
    "benchmark": REPORTING,
    "toolbench": "",
    "up": "",
    "serve": "--host --port",
    "verify": f"<1> {REPORTING}",
}
ROUTES = {
    "GET /health": "",
    "GET /results/{run_id}": "",
    "POST /validate": "y_pred sensitive y_true threshold metric min_group_size",
    "POST /workflow": "file config",
    "POST /pipeline": "file config",
    "POST /llm-eval": "config metric threshold",
}


@pytest.fixture(scope="module")
def actual():
    return surface()


def test_nothing_promised_is_removed_or_changed(actual):
    found = "\n".join(broken(promised(), actual))
    assert not found, f"Users rely on these. If their code still works, run `{REGENERATE}`.\n{found}"


def test_everything_public_is_in_the_snapshot(actual):
    new = "\n".join(sorted(actual.keys() - promised().keys()))
    assert not new, f"These are new. To promise them, run `{REGENERATE}`.\n{new}"


def test_a_broken_promise_is_named():
    found = broken({"kept": "1", "gone": "1", "other": "1"}, {"kept": "1", "other": "2", "new": "1"})
    assert found == ["removed: gone", "changed: other\n  was 1\n  now 2"]


def test_a_signature_holds_kinds_and_defaults_but_nothing_of_the_machine(actual):
    def example(a: int, /, b=frozenset("yx"), *, c=object(), d=inspect.unwrap) -> None: ...  # noqa: B008

    assert signature(example) == "(a, /, b={'x', 'y'}, *, c=<object>, d=<unwrap>)"
    assert [name for name, promise in actual.items() if re.search(r" at 0x|<path>", promise)] == []


@pytest.mark.parametrize("public", NAMES, ids=lambda public: f"fairpipe{public}")
def test_the_fixed_python_names_exist(public):
    module = import_module(f"fairpipe{public}")

    def find(name):
        return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)

    assert [name for name in NAMES[public].split() if find(name) is None] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_fixed_commands_and_flags_exist(actual, command):
    name = f"command fairpipe {command}"
    assert {name, *(f"{name} {flag}" for flag in COMMANDS[command].split())} - actual.keys() == set()


@pytest.mark.parametrize("route", ROUTES)
def test_the_fixed_routes_exist(actual, route):
    name = f"route {route}"
    gives = [] if route == "GET /health" else ["run_id", "gate_status", "passed", "metrics"]
    fields = [f"takes {key}" for key in ROUTES[route].split()] + [f"gives {key}" for key in gives]
    assert {name, *(f"{name} {field}" for field in fields)} - actual.keys() == set()
