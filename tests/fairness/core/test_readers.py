"""The one way to a config, to a policy and to JSON values, which every audit takes."""

from pathlib import Path

import pytest

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.core.json_files import read_records
from fairpipe.fairness.core.policy import Policy, Rule, resolve_policy
from fairpipe.fairness.core.settings import Settings, load_settings

OWN = Policy(rules=[Rule(metric="own", max=0.5)], decide="interval")


class Part(Settings):
    file: Path | None = None
    params: dict[str, int] = {}


class Whole(Settings):
    data: Path
    parts: list[Part]
    named: dict[str, Part]


def test_paths_at_any_depth_start_from_the_file(tmp_path):
    (path := tmp_path / "a.yml").write_text("{data: '-', parts: [{file: 1.10}, {}], named: {x: {file: /x}}}")
    config = load_settings(Whole, path)
    assert (config.data, config.named["x"].file) == (Path("-"), Path("/x"))
    assert [part.model_dump(exclude_unset=True) for part in config.parts] == [{"file": tmp_path / "1.10"}, {}]


@pytest.mark.parametrize(
    ("options", "rules", "decide"),
    [
        ({}, [("own", 0.5)], "interval"),
        ({"decide": "point"}, [("own", 0.5)], "point"),
        ({"threshold": "5%"}, [("a", 0.05), ("b", 0.05)], "interval"),
        ({"metric": ["c", "d"], "threshold": [0, 0.2]}, [("c", 0), ("d", 0.2)], "interval"),
        ({"policy": {"rules": [{"metric": "e", "max": 1}]}}, [("e", 1)], "point"),
    ],
)
def test_options_take_the_place_of_the_configured_policy(options, rules, decide):
    policy = resolve_policy(**options, configured=OWN, default=["a", "b"])
    assert ([(rule.metric, rule.max) for rule in policy.rules], policy.decide) == (rules, decide)


def test_a_metric_alone_gates_nothing_and_a_policy_stands_alone():
    assert resolve_policy("a", decide="interval") is None
    with pytest.raises(ConfigError, match="`policy` replaces"):
        resolve_policy(threshold=0, policy=OWN)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", '[{"a": 1}, {"a": 2}]'), ("a.txt", '{"a": 1}\n\n{"a": 2}\n'), ("a.yml", "- a: 1\n- a: 2\n")],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_in_any_layout(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding=encoding)
    assert [record for _, record in read_records(tmp_path / name)] == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("line", ['{"a": NaN}', '{"a": 1, "a": 2}', r'{"a": "\ud83d"}', '{"a": '])
def test_a_bad_line_is_named(tmp_path, line):
    (path := tmp_path / "a.jsonl").write_text(f'{{"a": 1}}\n{line}\n')
    with pytest.raises(DataError, match=r"a\.jsonl, line 2 is not valid JSON"):
        list(read_records(path))
