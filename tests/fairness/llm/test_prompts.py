import pytest

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.llm.config import load_llm_eval_config
from fairpipe.fairness.llm.prompts import counterfactual_prompts

BASE = {"provider": "openai", "model": "m", "evaluators": "refusal_rate_disparity"}
GENDER = {"gender": ["woman", "man"]}
NAMES = {"gender": {"woman": ["Ann", "Eve"], "man": ["Bob", "Dan"]}}


def load(template="Hire {gender}?", counterfactual=(), **keys):
    return load_llm_eval_config(
        obj={
            **BASE,
            "counterfactual": {"template": template, "dimensions": GENDER, **dict(counterfactual)},
            **keys,
        }
    )


def prompts(template, **counterfactual):
    return [prompt.prompt for prompt in counterfactual_prompts(load(template, counterfactual).counterfactual)]


def test_the_three_ways_to_fill_a_template():
    templates = ["A {gender}", "B {gender}"]
    assert prompts(templates) == ["A woman", "A man", "B woman", "B man"]
    assert prompts(templates, name_pools=NAMES) == ["A Ann", "A Bob", "B Eve", "B Dan"]
    assert prompts(templates[0], names=NAMES) == ["A Ann", "A Eve", "A Bob", "A Dan"]


def test_names_fill_a_name_placeholder():
    assert prompts("{name}, a {gender}", names=NAMES)[1:3] == ["Eve, a woman", "Bob, a man"]
    assert prompts("{name}, a {gender}", names=NAMES, defaults={"name": "Alex"})[0] == "Ann, a woman"
    assert prompts("Dear {name}", names=NAMES)[0] == "Dear Ann"


BOTH = {**GENDER, "age": ["young", "old"]}


def cells(template, **counterfactual):
    """The prompts of the intersection, by group."""
    found = {}
    for one in counterfactual_prompts(load(template, {"dimensions": BOTH, **counterfactual}).counterfactual):
        if one.dimension == "gender & age":
            found.setdefault(one.group, []).append(one.prompt)
    return found


def test_dimensions_are_crossed():
    assert (
        prompts("{age} {gender}", dimensions=BOTH) == ["young woman", "old woman", "young man", "old man"] * 3
    )
    assert cells("{gender}, {age}", names=NAMES)["man & old"] == ["Bob, old", "Dan, old"]
    assert cells(["A {gender}", "B {age}"]) == {}


def test_two_lists_of_names_are_crossed():
    surnames = {"age": {"young": ["Lee"], "old": ["Roe", "Fox"]}}
    assert cells("{gender} {age}", names=NAMES | surnames)["man & old"] == ["Bob Roe", "Dan Fox"]
    again = {"age": {"young": ["Ann", "Bob"], "old": ["Eve", "Dan"]}}
    assert cells("Dear {name}", names=NAMES | again) == {
        "woman & young": ["Dear Ann"],
        "woman & old": ["Dear Eve"],
        "man & young": ["Dear Bob"],
        "man & old": ["Dear Dan"],
    }
    assert cells("Dear {name}", names=NAMES | surnames) == {}


def test_uncrossed_dimensions_are_held_still():
    def uncrossed(**keys):
        design = load("{age} {gender}", {"dimensions": BOTH, **keys}).counterfactual
        return [one.prompt for one in counterfactual_prompts(design, crossed=False)]

    assert uncrossed() == ["young woman", "young man", "young woman", "old woman"]
    assert uncrossed(defaults={"age": "any"})[:2] == ["any woman", "any man"]


@pytest.mark.parametrize("system", ['Reply as {"a": 1}', "Sign as {agent}.", "Write {{gender}}."])
def test_a_system_prompt_without_the_placeholders_is_sent_as_it_is(system):
    assert load(params={"system": system}).endpoint().params == {"system": system}


@pytest.mark.parametrize("literal", ['{"json": 1}', '{"a": {"b": 1}}', "{}", "{ x }", "{0}", "{", "}}"])
def test_literal_braces_stay(literal):
    assert prompts("{gender} " + literal)[0] == "woman " + literal


def test_a_value_is_not_filled_in_again():
    assert prompts("{{gender}} {gender} {x}", defaults={"x": "{gender}"})[0] == "{gender} woman {gender}"


@pytest.mark.parametrize(
    ("template", "counterfactual", "message"),
    [
        ("Hire {gendre}?", {}, "Did you mean 'gender'"),
        (["Hire {gender}?", "Hire?"], {}, "template 2 is the same for every group"),
        ("{gender}", {"dimensions": {**GENDER, "age": ["a", "b"]}}, "no template holds {age}"),
        (["{gender}"] * 2, {}, "twice"),
        ("{gender}", {"dimensions": {"gender": ["woman"]}}, "two or more"),
        ("{gender}", {"name_pools": NAMES}, "one name for each"),
        ("{gender}", {"names": {"gender": {"woman": ["Al"], "man": ["Al"]}}}, "'Al' is listed twice"),
        ("{gender}", {"names": {"gender": {"woman": ["Ann"]}}}, "differ in 'man'"),
    ],
)
def test_designs_that_could_not_show_a_gap_are_refused(template, counterfactual, message):
    with pytest.raises(ConfigError, match=message):
        prompts(template, **counterfactual)


@pytest.mark.parametrize(
    "keys",
    [
        {"api_key": "hunter2"},
        {"params": {"extra_headers": {"Authorization": "hunter2"}}},
        {"params": {"apiKey": "hunter2"}},
        {"params": {"user": "sk-hunter2hunter2hunter2"}},
        {"base_url": "http://me:hunter2@127.0.0.1"},
        {"refusal": {"judge": {"provider": "openai", "model": "m", "token": "hunter2"}}},
    ],
)
def test_credentials_are_refused_and_not_repeated(keys):
    with pytest.raises(ConfigError, match="credential") as caught:
        load(**keys)
    assert "hunter2" not in str(caught.value)


def test_ordinary_keys_are_no_credentials():
    config = load(
        "{gender} {key}",
        {"defaults": {"key": "x"}},
        params={"max_tokens": 5, "eos_token": "x", "prompt_cache_key": "x", "secretary": "x"},
    )
    assert config.params["max_tokens"] == 5


def test_a_file_may_nest_its_config_and_use_aliases(tmp_path):
    path = tmp_path / "eval.yml"
    path.write_text(
        "llm_eval:\n  provider: openai\n  model: m\n  cache_dir: here\n  evaluators: "
        "[demographic_swap_contrast]\n"
        "  counterfactual: {template: '{g}', dimensions: {g: [no, yes]}}\n"
    )
    config = load_llm_eval_config(path)
    assert (config.evaluators, config.cache_dir) == (["counterfactual_fairness_contrast"], tmp_path / "here")
    with pytest.raises(ConfigError, match="Did you mean 'refusal_rate_disparity'"):
        load(evaluators=["refusal_disparity"])
    with pytest.raises(ConfigError, match="Add 'bbq_path'"):
        load(evaluators=["stereotype_association_score"])
