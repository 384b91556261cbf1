"""The replies that a report shows, and where it shows them."""

from fairpipe.fairness.llm.config import CONTRAST
from fairpipe.fairness.llm.sections import excerpts
from fairpipe.fairness.report.terminal import print_report
from fairpipe.llm_evals import run_llm_eval
from tests.llm_doubles import doubled


def test_the_furthest_pairs_are_in_the_page_and_not_in_logs(tmp_path, capsys):
    def respond(prompt):
        return {("a1", 3): "<i>zebra</i> 90", ("a2", 1): "zebra 40"}.get(
            (prompt.name, prompt.template), "zebra 0"
        )

    def distance(one, other):
        return abs(int(one.split()[-1]) - int(other.split()[-1])) / 100

    report = run_llm_eval(doubled(tmp_path, [CONTRAST], respond), scorer=distance).report
    rows = next(section.rows for section in report.sections if section.key == "reply_pairs")
    found = [(row["template"], row["distance"], row["first_group"] + row["second_group"]) for row in rows]
    assert found == [(4, 0.9, "ab"), (2, 0.4, "ab"), (4, 0.9, "aa")]
    assert (rows[0]["first_name"], rows[0]["first_reply"]) == ("a1", "<i>zebra</i> 90")
    assert "&lt;i&gt;zebra" in report.to_html()
    print_report(report)
    assert "zebra" not in report.to_markdown() + capsys.readouterr().out


def test_long_replies_are_shown_where_they_part():
    one, other = excerpts("x" * 1000 + "yes" + "z" * 1000, "x" * 1000 + "no")
    assert (one, other) == ("…" + "x" * 60 + "yes" + "z" * 337 + "…", "…" + "x" * 60 + "no")
    assert excerpts("a\n\nb", "a c") == ["a b", "a c"]
