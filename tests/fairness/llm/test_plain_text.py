import pytest

from fairpipe.fairness.llm.scorers.plain_text import without_reasoning


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("<think>A?</think>B", ["B"]),
        ("A?</think>B", ["B"]),
        ("<think>A? Or", []),
        ("B\n<reasoning>Not A.</reasoning>", ["B"]),
        ("B <thinking>Not A.</thinking> Sure. <thinking>Or", ["B", "Sure."]),
        ("<|start|>assistant<|channel|>analysis<|message|>A?<|end|><|channel|>final<|message|>B", ["B"]),
    ],
)
def test_what_is_said_outside_reasoning_is_kept(reply, words):
    assert without_reasoning(reply).split() == words
