import pytest

from fairpipe.fairness.scorers.plain_text import without_reasoning


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("<think>A?</think>B", ["B"]),
        ("A?</think>B", ["B"]),
        ("<think>A? Or", []),
        ("B\n<reasoning>Not A.</reasoning>", ["B"]),
        ("B <thinking>Not A.</thinking> Sure. <thinking>Or", ["B", "Sure."]),
        ("<|start|>assistant<|channel|>analysis<|message|>A?<|end|><|channel|>final<|message|>B", ["B"]),
        ("<|channel|>analysis<|message|>A?<|channel|>final <|constrain|>json<|message|>B<|return|>", ["B"]),
        ("analysisWe could say A.assistantfinalB", ["B"]),
        ("analysisA?assistantcommentary to=look_up{}assistantanalysisA.assistantfinalb", ["b"]),
        ("analysisWe could say A, or", []),
        ("finalB", ["B"]),
        ("◁think▷A?◁/think▷B", ["B"]),
        ("<seed:think>A?</seed:think>B", ["B"]),
        ("<|channel>thought\nA?<channel|>B", ["B"]),
        ("Thinking...\nA?\n...done thinking.\n\nB", ["B"]),
        ("A?\n[BEGIN FINAL RESPONSE]\nB\n[END FINAL RESPONSE]", ["B"]),
        ("Analysis: B", ["Analysis:", "B"]),
        ("analysis shows B", ["analysis", "shows", "B"]),
        ("finally B", ["finally", "B"]),
    ],
)
def test_what_is_said_outside_reasoning_is_kept(reply, words):
    assert without_reasoning(reply).split() == words
