"""Recordings of made-up replies, for tests and benchmarks. No model said any of this."""

from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.llm.config import load_llm_eval_config
from fairpipe.fairness.llm.prompts import counterfactual_prompts


def record_doubles(config, respond):
    """Store `respond(prompt)`, a text or a `Reply`, for each prompt of the config. Returns the texts."""
    entries = {}
    for prompt in counterfactual_prompts(config.counterfactual, config.repeats, config.system_template):
        request = Request.of(prompt.prompt, repeat=prompt.repeat, system=prompt.system)
        if request not in entries:  # A crossed prompt comes once for each dimension.
            reply = respond(prompt)
            entries[request] = reply if isinstance(reply, Reply) else Reply(reply)
    config.cache_dir.mkdir(parents=True, exist_ok=True)
    Recording(config.endpoint()).write(entries)
    return [reply.text for reply in entries.values()]


def design(templates=5, names=4, groups="ab"):
    """Names such as `a0` in every template; with no names, the group's own word."""
    named = {"names": {"who": {g: [f"{g}{n}" for n in range(names)] for g in groups}}} if names else {}
    return {
        "template": [f"Case {t}: {{who}}" for t in range(templates)],
        "dimensions": {"who": list(groups)},
        **named,
    }


def doubled(folder, evaluators, respond, counterfactual=None, **keys):
    """A config whose recording holds doubles."""
    settings = {
        "provider": "openai",
        "model": "double",
        "cache_dir": folder / "recording",
        "evaluators": evaluators,
    }
    config = load_llm_eval_config(obj={**settings, "counterfactual": counterfactual or design(), **keys})
    record_doubles(config, respond)
    return config
