"""What every audit gives, and that a new one takes one file and a new option one field."""

import inspect
import json
import sys
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from docs import reference
from fairpipe import flows
from fairpipe.cli.app import application, words_of
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.flows import audits, deployments
from fairpipe.flows.options import Flag, Gating, Internal, Publishing
from tests.contract.schemas import schema_text
from tests.contract.test_pinned import COMMANDS, inputs  # noqa: F401

PARITY = {"metric": "demographic_parity_difference", "max": 0.987}
GATED = {
    "validate": (COMMANDS["validate-classes"], PARITY),
    "model_audit": (COMMANDS["model"], PARITY),
    "prediction_audit": (COMMANDS["prediction"], PARITY),
    "monitor": (COMMANDS["monitor"], PARITY),
    "llm_eval": (COMMANDS["llm-refusal"], {"metric": "refusal_rate_disparity", "max": 0.987}),
    "diagnose": (COMMANDS["scorer"], {"metric": "score_mean_gap", "max": 0.987}),
    "benchmark": (COMMANDS["lm-predictions"], {"metric": "equal_opportunity_gap", "max": 0.987}),
    "toolbench_audit": (COMMANDS["toolbench-audit"], {"metric": "unfair_rate", "max": 0.987}),
    "toolbench_eval": (COMMANDS["toolbench-eval"], {"metric": "overall_pass_rate", "min": 0.987}),
}
"""A command that runs each audit, and a rule that it can judge."""
COUNTED = {"toolbench_generate"}
"""Its counts are exact, and it keeps no evidence. Its policy is tested with its other options."""
UNGATED = {"record", "check_recording"}
DEPLOYED_ONLY = {"check_recording", "rerecord"}


@pytest.fixture(params=audits.names())
def audit(request):
    return audits.load(request.param)


def command_of(name):
    words = ["audit"] if name in ("model_audit", "prediction_audit") else words_of(name)
    command = get_command(application(words))
    for word in words:
        command = command.commands[word]
    return words, command


def test_each_audit_is_covered_here():
    assert set(audits.names()) == {*GATED, *COUNTED, *UNGATED, *DEPLOYED_ONLY}


def test_an_audit_that_gates_takes_a_policy(audit):
    assert issubclass(audit.options_model, Gating) == (audit.name not in UNGATED)


def test_its_flow_has_every_option_with_its_help_and_default(audit):
    flow = getattr(flows, audit.name)
    assert (flow.name, flow.fn.__module__) == (audit.name.replace("_", "-"), "fairpipe.flows")
    assert flow.description.endswith(".")
    form, parameters = flow.parameters.properties, inspect.signature(flow.fn).parameters
    assert parameters.keys() == audit.options_model.model_fields.keys()
    for option in audit.options_model.each():
        shown = None if isinstance(option.help, Internal) else option.help.text
        assert form.get(option.name, {}).get("description") == shown
        assert option.field.is_required() or parameters[option.name].default == option.field.default


@pytest.mark.parametrize("name", sorted(set(audits.names()) - DEPLOYED_ONLY))
def test_its_command_has_every_flag_with_its_help_and_default(name):
    flags = {flag.name: flag for flag in command_of(name)[1].params}
    for option in audits.load(name).options_model.each():
        assert (option.name in flags) == isinstance(option.help, Flag)
        if flag := flags.get(option.name):
            assert (flag.help, flag.required) == (option.help.text, option.field.is_required())
            assert flag.required or flag.multiple or flag.default == option.field.default


def test_a_misspelt_option_is_named(audit):
    name = next(audit.options_model.each()).name
    with pytest.raises(ConfigError, match=f"Did you mean '{name}'"):
        audit.of({f"{name}s": "x"})


@pytest.mark.parametrize("name", sorted(set(audits.names()) - DEPLOYED_ONLY - {"validate"}))
def test_a_missing_config_is_refused_before_anything_starts(name, cli, workspace, tmp_path):
    done = cli(*command_of(name)[0], "--config", tmp_path / "absent.yml")
    assert (done.code, done.out) == (2, "")
    assert "absent.yml does not exist" in done.err
    assert not (workspace / "prefect").exists()


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("name", GATED)
def test_a_policy_file_replaces_the_rules_and_the_saved_audit_is_recomputed_under_it(name, cli):
    command, rule = GATED[name]
    published = issubclass(audits.load(name).options_model, Publishing)
    words = command.replace("--threshold 0.05", "").split()
    words += ["--format", "json", *(["--no-server", "--output-dir", "out"] if published else [])]
    Path("rules.yml").write_text(yaml.safe_dump({"rules": [rule]}))
    done = cli(*words, "--policy", "rules.yml", "--decide", "interval")
    assert done.out, done.err
    gate = json.loads(done.out)["gate"]
    assert gate["decide"] == "interval"
    assert [{key: judged[key] for key in rule} for judged in gate["rules"]] == [rule] * len(gate["rules"])
    assert "is an input" in cli(*words, "--policy", "rules.yml", "--out", "rules.yml").err
    if published:
        table = ["--data", "rows.csv"] if name == "diagnose" else []  # Its folder withholds the scores.
        checked = json.loads(cli("verify", "out", *table, "--format", "json").out)
        outcomes = {row["check"]: row["outcome"] for row in checked["sections"][0]["rows"]}
        assert (outcomes["results"], outcomes["verdict"]) == ("agrees", "agrees")


@pytest.mark.usefixtures("inputs")
def test_an_error_names_an_option_as_its_caller_wrote_it(cli):
    Path("bare.yml").write_text("{sensitive: gender, predictions: {y_pred: decision}}")
    assert "Give --csv," in cli("audit", "--config", "bare.yml").err
    with pytest.raises(ConfigError, match="Give `data`,"):
        audits.load("prediction_audit").of({"config": "bare.yml"})


@pytest.mark.usefixtures("inputs")
def test_the_level_takes_the_place_of_alpha(cli):
    Path("alpha.yml").write_text(Path("prediction.yml").read_text() + "alpha: 0.2\n")
    plain, by_key, by_flag = (
        json.loads(cli("audit", "--config", *given.split(), "--no-server", "--format", "json").out)["metrics"]
        for given in ("prediction.yml", "alpha.yml", "prediction.yml --ci-level 0.8")
    )
    assert plain != by_key == by_flag


TOY = '''"""Toss a coin, and gate how far it leans."""

from pathlib import Path
from typing import Annotated

from fairpipe.fairness.core.policy import resolve_policy
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.core.settings import Settings, load_settings
from fairpipe.fairness.report.model import Report
from fairpipe.flows.audit import ConfigFile
from fairpipe.flows.options import CONFIG, Bounding, Flag, Publishing
from fairpipe.flows.publishing import PublishedAudit
from fairpipe.tasks.verdict import gate


class CoinConfig(Settings):
    heads: float
    """The share of tosses that came up heads."""


class CoinOptions(Bounding, Publishing):
    config: Annotated[Path, CONFIG]
    fair_share: Annotated[float, Flag("The share of heads that is fair.")] = 0.5


class CoinToss(PublishedAudit[CoinOptions]):
    config_file = ConfigFile(CoinConfig, "coin", "Coin config", "coin.md", marks=("heads",))

    def check(self):
        asked = self.options
        self.config = load_settings(CoinConfig, asked.config)
        self.policy = resolve_policy(asked.metric, asked.threshold, asked.policy, default=["lean"])

    def run(self):
        lean = MetricResult(metric="lean", value=abs(self.config.heads - self.options.fair_share))
        return self.conclude(gate(Report(metrics=(lean,)), [], self.policy), self.config)
'''


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """The file `coin_toss.py` among the audits. `fair_share` is its one option of its own."""
    (folder := tmp_path / "audits").mkdir()
    (folder / "coin_toss.py").write_text(TOY)
    (tmp_path / "coin.yml").write_text("heads: 0.75")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(audits, "__path__", [*audits.__path__, str(folder)])
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *_, **__: None)
    yield
    sys.modules.pop(f"{audits.__name__}.coin_toss", None)
    for module in (audits, flows):
        vars(module).pop("coin_toss", None)


@pytest.mark.usefixtures("toy")
class TestAnAuditInOneFile:
    def test_has_its_command(self, cli):
        assert "Toss a coin" in cli("--help").out
        words = "coin-toss", "--config", "coin.yml", "--threshold", "0.1", "--no-server"
        assert cli(*words, "--output-dir", "out").code == 1
        assert json.loads(Path("out/report.json").read_text())["metrics"][0]["value"] == 0.25
        assert cli(*words, "--fair-share", "0.75").code == 0

    def test_has_its_config_schema(self):
        assert json.loads(schema_text("coin"))["required"] == ["heads"]

    def test_has_its_flow(self):
        field = flows.coin_toss.parameters.properties["fair_share"]
        assert (field["default"], field["description"]) == (0.5, "The share of heads that is fair.")
        with pytest.raises(ConfigError, match="fair_share"):
            flows.coin_toss("coin.yml", fair_share="most")

    def test_has_its_deployments(self):
        def declare(**options):
            Path("audits.yml").write_text(
                json.dumps({"audits": {"a": {"config": "coin.yml", "options": options}}})
            )
            return [
                one
                for one in deployments.declare(Path("audits.yml")).deployments
                if one.flow is flows.coin_toss
            ]

        on_demand, scheduled = declare(fair_share=0.6)
        assert (on_demand.name, scheduled.name, scheduled.parameters["fair_share"]) == ("on-demand", "a", 0.6)
        with pytest.raises(ConfigError, match="Did you mean 'fair_share'"):
            declare(fairshare=0.6)
        with pytest.raises(ConfigError, match="has no bound"):
            declare(policy={"rules": [{"metric": "lean"}]})

    def test_has_its_reference_entry(self):
        page = reference.render()
        assert "### `fairpipe coin-toss`\n\nToss a coin, and gate how far it leans." in page
        assert "| `--fair-share` | number | `0.5` | The share of heads that is fair. |" in page
        assert "| `heads` | number | required | The share of tosses that came up heads. |" in page
