import pytest

from fairpipe import load_config
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.output import atomic_path


def test_a_config_is_always_gated():
    (rule,) = load_config(text="sensitive: race").gate_policy().rules
    assert (rule.metric, rule.max) == ("demographic_parity_difference", 0.05)
    short = {
        "sensitive": ["race"],
        "fairness_metric": "demographic_parity_ratio",
        "validation_threshold": 0.8,
    }
    assert load_config(obj=short).gate_policy().rules[0].min == 0.8
    assert load_config(text="sensitive: a\nvalidation_threshold: 0").gate_policy().rules[0].max == 0


def test_names_stay_names():
    config = load_config(
        text="sensitive: [on]\ngroups: {on: [no, 007, 1, 12:30, 2020-01-01]}\npositive_label: yes"
    )
    assert (config.groups, config.positive_label) == (
        {"on": ["no", "007", "1", "12:30", "2020-01-01"]},
        "yes",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_in_any_encoding_finds_its_data_beside_it(tmp_path, encoding):
    (tmp_path / "audit.yml").write_text("data: café.csv\r\nsensitive: [âge]\r\n", encoding=encoding)
    config = load_config(tmp_path / "audit.yml")
    assert (config.data, config.sensitive) == (tmp_path / "café.csv", ["âge"])


def test_profiles_replace_top_level_keys():
    text = (
        "sensitive: a\nalpha: 1e-1\nprofiles:\n  strict: &s {alpha: 0.01}\n  wide: {<<: *s, sensitive: [a, "
        "b]}"
    )
    assert [load_config(text=text, profile=name).alpha for name in (None, "strict", "wide")] == [
        0.1,
        0.01,
        0.01,
    ]
    with pytest.raises(ConfigError, match="Did you mean 'strict'"):
        load_config(text=text, profile="strikt")


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitve: [a]", "Did you mean 'sensitive'"),
        ("features: [a]", "'sensitive' is missing"),
        (
            "sensitive: a\ntraining: {target: y}",
            "training: unknown key 'target'. Did you mean 'target_column'",
        ),
        ("sensitive: a\ntraining: y", "training should hold keys"),
        (
            "sensitive: a\nfairness_metric: demografic_parity_difference",
            "Did you mean 'demographic_parity_difference'",
        ),
        ("sensitive: a\nfairness_metric: demographic_parity_ratio", "needs its minimum"),
        ("sensitive: a\npolicy: {rules: [{metric: accuracy}]}", "no bound"),
        ("sensitive: a\npolicy: {rules: []}", "at least 1"),
        ("sensitive: a\npolicy: {rules: [{metric: demographic_parity_ratio, max: 0.8}]}", "higher is better"),
        (
            "sensitive: a\nvalidation_threshold: 0.1\npolicy: {rules: [{metric: accuracy, min: 0.5}]}",
            "Keep one",
        ),
        ("sensitive: a\nreport_out: x", "--output-dir"),
        ("sensitive: a\nsensitive: b", "twice"),
        ("sensitive: [a", "not valid YAML"),
        ("sensitive: !!python/name:os.getcwd", "not valid YAML"),
        ("sensitive: !!int x", "not valid YAML"),
        ("\0", "not valid YAML"),
        ("", "is empty"),
        ("- a", "keys and values"),
        ("a: &a [*a]", "own anchor"),
        pytest.param("a: " + "[" * 5000, "nests", id="deep"),
        pytest.param(LAUGHS, "aliases", id="laughs"),
        pytest.param("#" * 2_000_000, "1 MiB", id="large"),
    ],
)
def test_a_bad_config_gets_one_clear_line(text, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load_config(text=text)
    assert "\n" not in str(caught.value)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_and_fail():
        with atomic_path(tmp_path / "report.md") as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "report.md").write_text("old")
    with pytest.raises(OSError, match=r"report\.md cannot be written \(No space"):
        write_and_fail()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("report.md", "old")]


def test_json_escapes_of_one_character_are_joined_and_half_of_one_is_refused():
    assert load_config(text=r'{"sensitive": ["\ud83d\ude00"]}').sensitive == ["\N{GRINNING FACE}"]
    with pytest.raises(ConfigError, match="half of a character"):
        load_config(text=r'{"sensitive": ["\ud83d"]}')
