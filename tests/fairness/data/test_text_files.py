import bz2
import csv
import gzip
import io
import lzma

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.data.places import files
from fairpipe.fairness.data.untidy import lines

BODY = "a,1,0.5\nb,0,0.25\n" * 10
CLEAN = [["a", "1", "0.5"], ["b", "0", "0.25"]] * 10


@pytest.fixture(autouse=True, params=["one piece", "many pieces"])
def pieces(request, monkeypatch):
    """Small blocks put a small file through everything that a huge one meets."""
    if request.param == "many pieces":
        monkeypatch.setattr(files, "BLOCK_BYTES", 101)
        monkeypatch.setattr(lines, "TAIL_BYTES", 60)


@pytest.fixture
def table_of(tmp_path):
    def make(content, **options):
        path = tmp_path / "people.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, **options)

    return make


def rows(table, numeric=()):
    batches = table.batches(table.columns, numeric=numeric)
    return [list(row.values()) for batch in batches for row in batch.to_pylist()]


def codes(table):
    return [notice.code for notice in table.notices]


GROUPS = [
    "a",
    "NA",
    "None",
    "007",
    "Zoë",
    "x, y",
    "x;y",
    "p|q",
    "5'11\"",
    '"q"',
    "two\nlines",
    "New York",
    "",
]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    people=st.lists(
        st.tuples(st.sampled_from(GROUPS), st.integers(0, 1), st.integers(-99, 99)), min_size=4, max_size=30
    ),
    delimiter=st.sampled_from(",;\t| "),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    pack=st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]),
    extras=st.sets(
        st.sampled_from(["comma", "quotes", "sep", "title", "gaps", "names", "repeat", "total", "unended"])
    ),
)
@pytest.mark.slow
def test_every_form_gives_the_clean_rows(table_of, people, delimiter, newline, encoding, pack, extras):
    header = ["group", "label", "score"]
    mark = "," if "comma" in extras else "."
    body = [[group, str(label), f"{score / 4:.2f}".replace(".", mark)] for group, label, score in people]
    if "names" in extras:
        body = [[f"r{i}", *row] for i, row in enumerate(body)]
    elif "total" in extras:
        body.append(["Total", str(sum(label for _, label, _ in people)), ""])
    if "repeat" in extras:
        body.insert(2, header)
    if "gaps" in extras:
        body[1:1] = [[], ["", "", ""]]
    lines = [f"sep={delimiter}"] if "sep" in extras else []
    lines += ["Applicants", ""] if "title" in extras else []
    quoting = csv.QUOTE_ALL if "quotes" in extras or delimiter == " " else csv.QUOTE_MINIMAL
    for row in [header, *body]:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    text = newline.join(lines) + ("" if "unended" in extras else newline)

    table = table_of(pack(text.encode(encoding)), missing={"score": []})

    assert table.columns == header
    assert rows(table, ["label", "score"]) == [[group, label, score / 4] for group, label, score in people]


@pytest.mark.parametrize(
    ("text", "notices"),
    [
        ("Report, 2024\n\ng,y,s\n" + BODY, ["title_rows"]),
        ("Report, May, 2024\ng,y,s\n" + BODY, ["title_rows"]),
        ("g,y,s\n,-,---\n" + BODY, ["units_row"]),
        ("Report,,\nMade by:,HR,\n,,\ng,y,s\n" + BODY, ["title_rows"]),
        ("# one, two, three\n# four\ng,y,s\n" + BODY, ["title_rows"]),
        ("Q1, Q2\nQ3, Q4\n" + ("g,y,s\n" + BODY).replace(",", ";"), ["title_rows"]),
        ("g,y,s\n,(flag),(share)\n" + BODY, ["units_row"]),
        ("g,y,s\n" + BODY[:17] + "\ufeffg,y,s\n" + BODY[17:], ["repeated_header"]),
        ("g,y,s\n" + BODY[:17] + "Subtotal,1,0.75\n" + BODY[17:], ["totals_row"]),
        ("g,y,s\n" + BODY + "Mean,0.5,0.375\n", ["totals_row"]),
        ("g,y,s\n" + BODY + ",10,7.5\n", ["totals_row"]),
        ("g,y,s\n" + BODY + "Source: HR,,\n(20 rows)\n", ["footer_rows"]),
        (("g,y,s\n" + BODY).replace("\n", ",\n"), []),
        ("g,y,s\n" + BODY.replace("\n", ",\n"), []),
        ("," + ("g,y,s\n" + BODY).replace("\n", "\n,"), []),
        (" " + ("g,y,s\n" + BODY).replace(",", "   ").replace("\n", "\n "), []),
        ("g,y,s\n" + BODY.replace("a,", "a\0,"), []),
    ],
)
def test_rows_that_are_not_people_are_skipped_with_a_notice(table_of, text, notices):
    table = table_of(text)
    assert table.columns == ["g", "y", "s"]
    assert rows(table) == rows(table) == CLEAN
    assert codes(table) == notices


@pytest.mark.parametrize("count", [1, 2, 60])
@pytest.mark.parametrize("last", [["Native American", "", ""], ["", "1", "0.9"], ["Total Care", "yes", "0"]])
def test_people_at_the_end_are_not_taken_for_a_footer(table_of, last, count):
    table = table_of("g,y,s\n" + BODY + (",".join(last) + "\n") * count)
    assert rows(table) == CLEAN + [last] * count


@pytest.mark.parametrize("above", ["", "Title\n\n", "Title\n", "Scores, by sex\n\n", "Scores\nMay, 2024\n\n"])
@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize(("header", "words"), [(["sex"], []), (["sex", "town"], ["Ulm"])])
@pytest.mark.parametrize("times", [1, 10])
def test_decimal_commas_under_a_title_are_no_delimiter(table_of, above, delimiter, header, words, times):
    lines = [[*header, "score"], *[["f", *words, "0,5"], ["m", *words, "0,25"]] * times]
    table = table_of(above + "\n".join(map(delimiter.join, lines)))
    assert table.columns == lines[0]
    assert rows(table, ["score"]) == [["f", *words, 0.5], ["m", *words, 0.25]] * times


def test_a_summary_word_is_a_name_when_data_follows(table_of):
    assert rows(table_of("g,y,s\n" + BODY + "Mean,1,1\n" + BODY)) == [*CLEAN, ["Mean", "1", "1"], *CLEAN]


@pytest.mark.parametrize(
    "body", [BODY, "a,yes,x\nb,no,x\na,no,y\nb,yes,y\n", "a,,\n" + BODY, "1,2,3\n4,5,6\n"]
)
def test_no_header_keeps_the_first_row(table_of, body):
    expected = [line.split(",") for line in body.splitlines()]
    assert rows(table_of(body, columns=["g", "y", "s"])) == expected
    table = table_of(body)
    assert (table.columns, rows(table)) == (["column_1", "column_2", "column_3"], expected)
    with pytest.raises(DataError, match=r"no header.*`columns`"):
        table.resolve("race", "--sensitive")


@pytest.mark.parametrize(
    "text",
    [
        "g,p\na,yes\n",
        "group,approved\na,approved\nb,denied\na,denied\nb,approved\n",
        "race,2019,2020\na,1,2\nb,3,4\na,5,6\nb,7,8\n",
        "g,p,note\na,1,\nb,0,\n",
        "full name\nAnn Lee\nBo\nCy\n",
        "age group,p\n20 to 29,1\n30 to 39,0\n",
        "tags,p\na|b,1\nc|d,0\n",
    ],
)
def test_an_unusual_header_is_still_a_header(table_of, text):
    table = table_of(text)
    assert [table.columns, *rows(table)] == [line.split(",") for line in text.splitlines()]


def test_columns_replace_a_header_and_must_fit(table_of):
    table = table_of("g,y,s\n" + BODY, columns=["race", "label", "score"])
    assert (rows(table), codes(table)) == (CLEAN, ["header_replaced"])
    with pytest.raises(DataError, match=r"`columns` gives 2 name.*has 3 column"):
        table_of(BODY, columns=["g", "y"])


def test_windows_1252_in_the_last_row(table_of):
    table = table_of(("g,y,s\n" + BODY * 30 + "Zoë’s,1,0\n").encode("cp1252"))
    assert (rows(table)[-1], codes(table)) == (["Zoë’s", "1", "0"], ["encoding"])


def test_quotes_inside_and_after_space(table_of):
    table = table_of("g,y,s\n" + BODY + '5\'11",1,1\n"Al" Fox,1,1\n' + BODY + 'c, "1, 2",1\n' + BODY)
    odd = [row for row in rows(table) if row not in CLEAN]
    assert odd == [["5'11\"", "1", "1"], ["Al Fox", "1", "1"], ["c", "1, 2", "1"]]


def test_a_short_row_is_padded_with_a_notice(table_of):
    table = table_of("g,y,s\n" + BODY + "a,1\n" + BODY)
    assert (rows(table)[20], codes(table)) == (["a", "1", ""], ["short_rows"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g,y,s\n" + BODY + "Secret, Sam,1,0.5\n" + BODY, "row 21 .* has 4 cells"),
        ("g,y,s\n" + BODY + '"Secret,1,0.5\n' + BODY, "row 21 .* quote"),
        ("g,y,s\n" + BODY + '"Secret,1,0.5\n' + BODY + '"b",1,0\n', "row 21 .* quote"),
        (gzip.compress(("g,y,s\n" + BODY).encode(), mtime=0)[:-12], "cut short"),
        ("g,y,s\na,1,0\n".encode("utf-16")[:-1], "UTF-16"),
        (bytes(range(256)) * 4, "not a table"),
        ("<!DOCTYPE html><p>Sign in", "web page"),
        ("g,y,s\n,,\n", "no rows"),
        ("\n\n", "empty"),
        ("", "empty"),
    ],
)
def test_a_broken_file_is_refused_without_quoting_it(table_of, content, message):
    with pytest.raises(DataError, match=message) as error:
        rows(table_of(content))
    assert "Secret" not in str(error.value)
