import pandas as pd
import pytest

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.errors import ConfigError, DataValidationError
from fairpipe.fairness.training.screens.validation import validate_table

ROWS = pd.DataFrame(
    {
        "g": ["a", "A ", "a", "b", "b", "b", "rare"],
        "age": [20, 30, 40, 50, 60, 777, 777],
        "name": pd.Categorical(["secret"] * 3 + ["x"] * 4),
        "y": ["yes", "Yes", "no", "no", "yes", "no", "no"],
    }
)
AGES = {"column": "age", "min_value": 0, "max_value": 120}


def validate(frame=ROWS, *expectations, **options):
    options = {
        "grouping": Grouping(sensitive=["g"]),
        "target": "y",
        "features": None,
        "min_group_size": 3,
    } | options
    return validate_table(frame, expectations=list(expectations), **options)


def test_spellings_and_a_small_group_pass_in_silence(capfd):
    assert (
        validate(ROWS, {"type": "expect_column_values_to_be_of_type", "column": "name", "type_": "str"}) == []
    )
    assert capfd.readouterr() == ("", "")


def test_only_the_kept_rows_labels_are_read():
    frame = ROWS.assign(y=[*ROWS["y"][:6], "other"])
    assert validate(frame, grouping=Grouping(sensitive=["g"], groups={"g": ["a", "b"]})) == []


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (ROWS.head(0), {}, "no rows"),
        (ROWS, {"features": ["agee"]}, "no column 'agee'. Did you mean 'age'"),
        (ROWS.assign(y=None), {}, "'y' has 0 classes"),
        (ROWS.assign(y="secret"), {}, "'y' has 1 class"),
        (ROWS.assign(y=[*ROWS["y"][:6], "secret"]), {}, "'y' has 3 classes"),
        (ROWS, {"min_group_size": 4}, "at 4 rows or more, column 'g' has 0 groups"),
        (ROWS.assign(g=["secret"] * 4 + [None] * 3), {}, "column 'g' has 1 group"),
    ],
)
def test_the_derived_suite(frame, options, message):
    with pytest.raises(DataValidationError, match=message) as raised:
        validate(frame, **options)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ({"type": "expect_column_values_to_be_between", "kwargs": AGES}, "column 'age' fails .* in 2 rows"),
        (
            {"type": "ExpectColumnValuesToBeBetween", **AGES, "column": "AGE"},
            "column 'age' fails .* in 2 rows",
        ),
        ({"type": "expect_column_max_to_be_between", **AGES}, "column 'age' fails"),
        ({"type": "expect_column_values_to_be_in_set", "column": "name", "value_set": ["x"]}, "in 3 rows"),
        (
            {"type": "expect_column_values_to_be_between", **AGES, "column": "name"},
            "'name' cannot be checked",
        ),
        ({"type": "expect_table_row_count_to_be_between", "min_value": 100}, "the table fails .* count of 7"),
        (
            {"type": "expect_compound_columns_to_be_unique", "column_list": ["name", "y"]},
            "columns 'name', 'y'",
        ),
        ({"type": "expect_column_values_to_not_be_null", "column": "nme"}, "Did you mean 'name'"),
    ],
)
def test_a_failure_names_the_column_and_count_but_no_cell(expectation, message, capfd, caplog):
    with pytest.raises(DataValidationError, match=message) as raised:
        validate(ROWS, expectation)
    assert "secret" not in str(raised.value)
    assert "777" not in str(raised.value)
    assert capfd.readouterr().err == caplog.text == ""


def test_mostly_and_severity_soften_an_expectation():
    between = {"type": "expect_column_values_to_be_between", **AGES}
    (notice,) = validate(ROWS, between | {"mostly": 0.7}, between | {"severity": "warning"})
    assert notice.code == "expectation_failed"
    assert "in 2 rows" in notice.message


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ({"column": "age"}, "should look like"),
        ({"type": "expect_column_values_to_be_betwen", **AGES}, "mean 'expect_column_values_to_be_between'"),
        ({"type": "expect_column_values_to_be_between", "column": "age", "min_val": 0}, "mean 'min_value'"),
        ({"type": "expect_column_values_to_be_between", "column": "age"}, "cannot both be None"),
        ({"type": "expect_column_values_to_not_be_null"}, "column: field required"),
    ],
)
def test_a_miswritten_expectation(expectation, message):
    with pytest.raises(ConfigError, match=rf"expectations\[0\].*{message}"):
        validate(ROWS, expectation)
