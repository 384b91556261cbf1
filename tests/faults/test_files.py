"""Tables as people really save them give the clean table's result, or a message that names the cause."""

import json
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.opening import load_data, open_table
from fairpipe.fairness.data.places import files
from tests.validating import Outcome, validate_file

# Of 200 each, 80 women and 120 men are hired.
ROWS = [[sex, int(row % 5 < hired)] for row in range(200) for sex, hired in (("F", 2), ("M", 3))]
HEADER = ["sex", "hired"]
NAMED = ("--sensitive", "sex", "--y-pred", "hired")


def csv_text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def gap(outcome):
    return pytest.approx(outcome.metric()["value"])


@pytest.fixture
def check(cli, tmp_path):
    def check(content, *options, name="people.csv"):
        path = tmp_path / name
        if content is not None:
            content = csv_text(content) if isinstance(content, list) else content
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return validate_file(cli, path, *(options or NAMED))

    return check


@pytest.fixture
def book(tmp_path):
    def save(change=lambda book: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / "people.csv")

    return save


@pytest.fixture
def audit(cli, tmp_path):
    """Train on incomes that are higher for men, after `spoil` has had the column as text."""

    def audit(spoil=lambda incomes: None, keys="", delimiter=","):
        rng = np.random.default_rng(0)
        male = rng.random(3000) < 0.5
        income = np.round(rng.normal(50_000 + 6000 * male, 10_000)).astype(int)
        paid = (income + rng.normal(0, 8000, 3000) > 53_000).astype(int)
        spoil(incomes := income.astype(str).astype(object))
        frame = pd.DataFrame({"sex": np.where(male, "M", "F"), "income": incomes, "paid": paid})
        frame.to_csv(tmp_path / "loans.csv", index=False, sep=delimiter)
        (config := tmp_path / "audit.yml").write_text(
            f"data: loans.csv\nsensitive: sex\nfeatures: [income]\ntraining: {{target_column: paid}}\n{keys}"
        )
        return Outcome(**vars(cli("audit", "--config", config, "--no-server", "--format", "json", "--quiet")))

    return audit


def scores(code):
    """Men have 50 of 100 at 660 or more. Women have 20 of 70, and 30 more hold the code."""
    men = [["M", 610 + row] for row in range(100)]
    return [["sex", "score"], *men, *(["F", 610 + row] for row in range(70)), *[["F", code]] * 30]


SCORED = ("--sensitive", "sex", "--score", "score", "--cutoff", 660)


@pytest.mark.parametrize("code", [1111, 9999, 999, -1, -9, "8888.0"])
def test_a_code_for_no_value_stops_the_run_until_it_is_named(check, code):
    plain = str(code).removesuffix(".0")
    assert check(scores(code), *SCORED).refused(f"{plain} in 30 rows", f"--missing 'score={plain}'")
    assert gap(check(None, *SCORED, "--missing", f"score={plain},7777")) == 50 / 100 - 20 / 70


def test_a_value_can_be_declared_real(check):
    assert gap(check(scores(1111), *SCORED, "--missing", "score=")) == 0


def test_a_second_code_or_one_behind_a_slip_is_found(check):
    assert check(scores(1111) + [["M", 8888]] * 2, *SCORED, "--missing", "score=1111").refused("=1111,8888")
    assert check([*scores(1111), ["M", 6500]], *SCORED).refused("1111 in 30 rows")


@pytest.mark.parametrize(
    "values",
    [[*range(60, 101), 99, 99], [-1, 0, 1], [-1, 1], [0, 0, 0, 70, 80, 90, 100], [*range(700, 760), 777]],
)
def test_real_values_that_are_written_like_codes_are_read(check, values):
    rows = [["sex", "score"], *([sex, value] for sex in "FM" for value in values * 20)]
    assert gap(check(rows, "--sensitive", "sex", "--score", "score", "--cutoff", values[1])) == 0


def test_a_code_among_ages_is_no_old_age(check):
    rows = [
        ["age", "hired"],
        *([20 + row % 50, int(row % 50 < 25)] for row in range(200)),
        *[[8888, 1]] * 100,
    ]
    options = ("--sensitive", "age", "--bins", "age=45", "--y-pred", "hired")
    assert check(rows, *options).refused("8888 in 100 rows", "--missing")
    assert gap(check(None, *options, "--missing", "AGE=8888")) == 1


def test_codes_are_blanked_in_parquet_and_among_words(check, tmp_path):
    frame = pd.DataFrame(scores(1111)[1:], columns=["sex", "score"])
    frame.to_parquet(tmp_path / "people.csv")
    assert check(None, *SCORED).refused("1111")
    assert load_data(
        tmp_path / "people.csv", missing={"score": [1111], "sex": ["m"]}
    ).isna().sum().tolist() == [100, 30]


def test_a_word_among_scores_is_named(check):
    assert check(scores("Exempt"), *SCORED).refused("'Exempt'", "--missing")
    assert gap(check(None, *SCORED, "--missing", "score=exempt")) == 50 / 100 - 20 / 70
    assert gap(check(scores("#DIV/0!"), *SCORED)) == 50 / 100 - 20 / 70


def put(value, rows=1):
    return lambda incomes: incomes.__setitem__(slice(7, 7 + rows), value)


@pytest.mark.parametrize(("cell", "rows"), [("#DIV/0!", 1), ("Exempt", 40), ("052000", 1), ("EUR 52000", 1)])
@pytest.mark.slow
def test_a_stray_cell_does_not_blind_a_model(audit, cell, rows):
    outcome = audit(put(cell, rows))
    assert outcome.code == 1
    assert (
        min(m["value"] for m in outcome.report["metrics"] if m["metric"] == "demographic_parity_difference")
        > 0.15
    )
    assert ("'Exempt'" in outcome.warning("words_among_numbers")) == (cell == "Exempt")


@pytest.mark.slow
def test_a_code_in_a_feature_stops_the_run_only_if_it_would_swamp_the_rest(audit):
    assert audit(put("9999999", 50)).refused("9999999 in 50 rows", "missing")
    assert audit(put("9999999", 50), "missing: {income: [9999999]}").code == 1
    assert "222222" in audit(put("222222", 50)).warning("code_like_value")


def test_an_ambiguous_number_does_not_turn_a_feature_to_text(audit):
    assert audit(put("52.000"), delimiter=";").refused("'income'", "decimals or thousands")
    assert audit(lambda incomes: incomes.__iadd__(" pa")).refused("'income'", "with a unit")


@pytest.mark.parametrize(
    "values", [["0", "1", "2", "3+"], ["a", "b", "c", "1"], [f"A/{n}" for n in range(30)] + list("123")]
)
def test_categories_stay_text(tmp_path, values):
    (path := tmp_path / "t.csv").write_text(csv_text([["x", "y"], *([value, 1] for value in values * 10)]))
    assert load_data(path)["x"].tolist() == values * 10


@pytest.mark.parametrize("name", ["Total", "All", "Mean"])
def test_a_group_with_the_name_of_a_footer_is_a_group(check, name):
    assert gap(check([HEADER, *ROWS, *[[name, 0]] * 40])) == 0.6
    counts = [["sex", "hired", "n"], ["F", 1, 50], ["F", 0, 50], ["M", 1, 50], ["M", 0, 50], [name, 0, 90]]
    outcome = check(counts, *NAMED, "--weight", "n")
    assert gap(outcome) == 0.5
    assert name.lower() in outcome.warning("not_totals")


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, ["Total", 200]],
        [["Total", 200], *ROWS],
        [*ROWS, ["All", 200], ["Mean", 0.5], ["Count", 400]],
        [*ROWS, ["Итого", 200]],
        [*ROWS[::2], ["F Total", 80], *ROWS[1::2], ["M Total", 120], ["Grand Total", 200]],
        [*ROWS[::2], ["Subtotal", 80], *ROWS[1::2], ["Subtotal", 120], ["Total", 200]],
    ],
)
def test_true_totals_are_skipped(check, rows):
    outcome = check([HEADER, *rows])
    assert {name: row["n"] for name, row in outcome.groups().items()} == {"F": 200, "M": 200}
    assert outcome.warning("totals_row")


@pytest.mark.parametrize("block", [101, 1 << 22])
@pytest.mark.parametrize("apart", [1, 300])
@pytest.mark.parametrize(("opens", "closes", "delimiter"), [('"', '"', ","), ('"tall', "5' 6\"", "\t")])
def test_stray_quotes_do_not_swallow_rows(check, monkeypatch, opens, closes, delimiter, apart, block):
    monkeypatch.setattr(files, "BLOCK_BYTES", block)
    rows = [[sex, "x", hired] for sex, hired in ROWS * 3]
    rows[20][1], rows[20 + apart][1] = opens, closes
    assert check(csv_text([["sex", "note", "hired"], *rows], delimiter)).refused(
        "line 22 ", f"line {22 + apart},"
    )


def test_inches_and_cells_of_several_lines_are_read(check):
    notes = ["5' 6\"", '"12 High St,\nLondon, UK, E1"', '"one\n\ntwo, three, 4\nfive"']
    rows = [[sex, notes[at % 3], hired] for at, (sex, hired) in enumerate(ROWS)]
    for delimiter in ",\t":
        assert gap(check(csv_text([["sex", "note", "hired"], *rows], delimiter))) == 0.2


def test_the_sheet_with_the_named_columns_is_read(check, book, tmp_path):
    codebook = [["column", "meaning"], ["sex", "F or M"], ["hired", "1 if hired"], *[["other", "text"]] * 60]
    book(codebook=codebook, data=[HEADER, *ROWS])
    assert gap(check(None)) == 0.2
    assert list(load_data(tmp_path / "people.csv")) == HEADER
    book(staff=[["sex", "pay"], *ROWS], data=[HEADER, *ROWS[:200]])
    assert check(None).groups()["F"]["n"] == 100


def test_like_sheets_need_a_choice(check, book):
    book(**{"2023": [HEADER, *[["F", 1], ["M", 1], ["F", 0], ["M", 0]] * 900], "2024": [HEADER, *ROWS[:200]]})
    assert check(None).refused("'2023', '2024'", "--sheet")
    assert gap(check(None, *NAMED, "--sheet", "2024")) == 0.2
    assert check(None, *NAMED, "--sheet", "2042").refused("'2024'")
    assert check([HEADER, *ROWS], *NAMED, "--sheet", "2024").refused("not a workbook")


def test_hidden_rows_are_read_and_counted(check, book):
    book(lambda book: book["data"].row_dimensions.group(10, 34, hidden=True), data=[HEADER, *ROWS])
    outcome = check(None)
    assert (gap(outcome), outcome.warning("hidden_rows")[:9]) == (0.2, "25 row(s)")


@pytest.mark.parametrize("saved", [b"<v />", b"<v>0</v>"])
def test_formulas_that_were_never_worked_out_are_named(check, book, tmp_path, saved):
    rows = [[sex, hired, f"=B{at}"] for at, (sex, hired) in enumerate(ROWS, 2)]
    book(data=[["sex", "hired", "copy"], *rows, ["Total", "=SUM(B2:B401)"]])
    with zipfile.ZipFile(path := tmp_path / "people.csv") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, re.sub(rb"<v ?/>|<v></v>", saved, content))
    assert check(None, "--sensitive", "sex", "--y-pred", "copy").refused("400 formula(s)", "C2")
    assert gap(check(None)) == 0.2


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_counts_that_could_be_thousands_are_not_guessed(check, delimiter):
    rows = [["sex", "hired", "n"], ["F", 1, "1.000"], ["F", 0, "2.000"], ["M", 1, "2.000"], ["M", 0, "1.000"]]
    assert check(csv_text(rows, delimiter), *NAMED, "--weight", "n").refused("decimals or thousands", "'n'")


def test_amounts_that_could_be_thousands_are_not_guessed(check):
    assert check([["sex", "score"], *[["F", 950], ["M", "12.500"]] * 40], *SCORED).refused(
        "decimals or thousands"
    )


@pytest.mark.parametrize(
    ("header", "sex", "hired"),
    [
        ("Applicant,Hiring\nSex,Decision", "Applicant Sex", "Hiring Decision"),
        ("Applicant,Hiring\nSex,Decision", "sex", "hiring_decision"),
        ("person,person\nsex,hired", "sex", "hired"),
        ("sex,outcome\n,hired", "sex", "hired"),
        ("person,\nsex,hired", "sex", "hired"),
        ("person,model\nvalue,value", "person value", "model value"),
    ],
)
def test_a_header_of_two_rows(check, header, sex, hired):
    outcome = check(f"{header}\n{csv_text(ROWS)}", "--sensitive", sex, "--y-pred", hired)
    assert {name: row["n"] for name, row in outcome.groups().items()} == {"F": 200, "M": 200}


FRAME = pd.DataFrame(ROWS, columns=HEADER)


@pytest.mark.parametrize("index", [None, "id"])
def test_two_levels_of_names_as_pandas_writes_them(check, index):
    names = pd.MultiIndex.from_tuples([("person", "sex"), ("model", "hired")])
    outcome = check(FRAME.set_axis(names, axis=1).rename_axis(index).to_csv())
    assert {name: row["n"] for name, row in outcome.groups().items()} == {"F": 200, "M": 200}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        *(json.loads(FRAME.to_json(orient=way)) for way in ("columns", "index", "split", "table", "records")),
        json.loads(FRAME.set_axis([f"p{row}" for row in range(400)]).to_json()),
        FRAME.to_dict("list"),
        {"count": 400, "data": FRAME.to_dict("records")},
        {"data": {"people": FRAME.to_dict("records")}},
    ],
)
def test_the_layouts_of_json(check, document, indent):
    assert gap(check(json.dumps(document, indent=indent))) == 0.2


@pytest.mark.slow
def test_a_windows_path_in_a_config(cli, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "d.csv").write_text(csv_text([HEADER, *ROWS]))
    (config := tmp_path / "audit.yml").write_text(
        "data: .\\data\\d.csv\nsensitive: sex\npredictions: {y_pred: hired}"
    )
    assert gap(Outcome(**vars(cli("audit", "--config", config, "--no-server", "--format", "json")))) == 0.2


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Žena", "Muž"]),
        ("cp1250", ["Kobieta", "Mężczyzna"]),
        ("cp1251", ["Женщина", "Мужчина"]),
        ("cp1252", ["Weiblich", "Männlich"]),
        ("cp1252", ["£5", "Over £20"]),
        ("cp1252", ["£5", "£10"]),
        ("cp1252", ["NÃO ELEITO", "ELEITO POR MÉDIA"]),
        ("cp1252", ["SÃO PAULO", "GOIÂNIA"]),
        ("cp932", ["女性", "男性"]),
        ("cp932", ["Female 女性", "Male 男性"]),
        ("cp1251", ["Female Женщина", "Male Мужчина"]),
    ],
)
def test_code_pages(check, encoding, names):
    rows = [[names[sex == "M"], hired] for sex, hired in ROWS]
    outcome = check(csv_text([HEADER, *rows], ";").encode(encoding))
    assert (set(outcome.groups()), gap(outcome)) == (set(names), 0.2)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8"])
def test_an_accent_that_first_comes_late(tmp_path, encoding):
    (path := tmp_path / "t.csv").write_bytes(
        ("sex,hired\n" + "Kobieta,1\n" * 500_000 + "Mężczyzna,0\n").encode(encoding)
    )
    assert list(open_table(path).batches(["sex"]))[-1]["sex"][-1].as_py() == "Mężczyzna"


def test_exports_in_two_encodings_do_not_split_a_group(check):
    part = csv_text([["Männlich" if sex == "M" else "Weiblich", hired] for sex, hired in ROWS])
    assert check(b"sex,hired\n" + part.encode() + part.encode("cp1252")).refused("Save it as UTF-8")


def test_an_encoding_can_be_named(check):
    content = csv_text([HEADER, *(["Ж" if sex == "F" else "Ч", hired] for sex, hired in ROWS)]).encode(
        "koi8-r"
    )
    assert set(check(content, *NAMED, "--encoding", "koi8-r").groups()) == {"Ж", "Ч"}
    assert check(content, *NAMED, "--encoding", "utf-8").refused("--encoding")
    assert check(content, *NAMED, "--encoding", "klingon").refused("'klingon' is no encoding")


@pytest.mark.parametrize("start", ["", csv_text([HEADER, *ROWS * 10])])
@pytest.mark.parametrize("cell", [",", '"",'])
def test_a_line_of_millions_of_cells(check, start, cell):
    assert check(start + cell * (25_000_000 // len(cell))).refused("over 100,000 cells")


def test_partitions_look_for_codes_together(tmp_path):
    """The last row group holds only the code, and in the first 777 is far from the rest."""
    values = [*range(100, 148), 777, 777, *range(750, 800), *[9999] * 50]
    pd.DataFrame({"score": values}).to_parquet(tmp_path / "t.parquet", row_group_size=50)
    table = open_table(tmp_path / "t.parquet")
    table.spread = lambda function, whole: map(function, whole.split(3))
    with pytest.raises(DataError, match=r"holds 9999 in 50 rows, far"):
        list(table.scan(lambda part: list(part.batches(["score"], numeric=["score"]))))
