"""JSON Lines and arrays, against Python's decoder."""

import gzip
import json
import random

import pyarrow as pa
import pytest

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.data.sources import json_lines

PLAIN = ["1", "1.50", "-0", "1e3", "null", "true", "NaN", '"x"', '""', '"null"', '"é"', r'"\u00e9"', '"b"']
AWKWARD = ['"a,b"', r'"q\"r"', r'"z\\"', '"}]"', r'"a\nb"', r'"\"a\":"', r'"\\\""', r'"{\"a\": 1}"']
KEYS = ['"a"', '"b"', '"é"', r'"\u00e9x"', '"a long key, 1"', '"a long key, 2"', r'"q\"r"', r'"a\\b"']
ROW = '{"sex": "f", "y": 1}\n'


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "RUN_BYTES", 256)

    def save(content):
        (path := tmp_path / "log.jsonl").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return save


def read(path, columns=None):
    table = open_table(path)
    return pa.Table.from_batches(table.batches(columns or table.columns)).to_pydict()


def decode(text):
    return json.loads(text, parse_int=str, parse_float=str)


def an_object(draw, keys, awkward, marks, depth=0):
    def value():
        kind = draw.random() if awkward and depth < 3 else 1
        if kind < 0.1:
            return an_object(draw, draw.sample(KEYS, draw.randint(0, 3)), awkward, marks, depth + 1)
        if kind < 0.2:
            return f"[{', '.join(value() for _ in range(draw.randint(0, 2)))}]"
        return draw.choice(AWKWARD if kind < 0.4 else PLAIN)

    return "{" + marks[0].join(f"{key}{marks[1]}{value()}" for key in keys) + "}"


@pytest.mark.parametrize("seed", range(40))
def test_each_cell_is_what_the_decoder_finds(saved, seed):
    draw = random.Random(seed)
    keys, marks = (
        draw.sample(KEYS[: draw.choice([4, 8])], 3),
        draw.choice([",:", (", ", ": "), (" , ", " : ")]),
    )
    awkward, varied = draw.choice([0, 0.1, 1]), draw.choice([0, 0.1, 0.5])
    lines = []
    for _ in range(30):
        own = draw.sample(KEYS, draw.randint(1, 4)) if draw.random() < varied else keys
        lines.append(an_object(draw, own, draw.random() < awkward, marks))
    path = saved(
        draw.choice(["\n", "\r\n", "\r"]).join(lines) if seed % 4 else "[" + ",\n ".join(lines) + "]"
    )

    records, found = list(map(decode, lines)), read(path)
    assert list(found) == list({key: None for record in records for key in record})
    for key, cells in found.items():
        for record, cell in zip(records, cells, strict=True):
            if isinstance(value := record.get(key), dict | list):
                assert json.dumps(decode(cell)) == json.dumps(value)
            else:
                assert cell == (
                    value if isinstance(value, str) else "" if value is None else json.dumps(value)
                )


def test_numbers_stay_as_they_were_written(saved):
    written = ["1.10", "1.1", "1e3", "-0", "12345678901234567890123"]
    assert read(saved("".join(f'{{"v": {number}}}\n' for number in written))) == {"v": written}


def test_comments_blank_lines_and_empty_objects_are_no_rows(saved):
    text = '# a "log\n```json\n' + ROW * 30 + '\n  \n// {"sex": "x"}\n{}\n' + ROW * 30 + "```\n"
    assert read(saved(text)) == {"sex": ["f"] * 60, "y": ["1"] * 60}


@pytest.mark.parametrize(
    "line",
    [
        '{"sex": "f", "y": 1,}',
        '{"sex": "f", "y": 01}',
        '{"sex": "\t", "y": 1}',
        "null",
        ROW[:-1] * 2,
        ROW[:12],
    ],
)
def test_a_broken_line_among_sound_ones_is_named(saved, line):
    with pytest.raises(DataError, match=r"Line 101 of log.jsonl is not a whole JSON object\. Give one"):
        open_table(saved(ROW * 100 + line + "\n" + ROW * 100))


@pytest.mark.parametrize("inner", ['"y": 1, "y": 2', '"y": {"z": 1, "z": 2}'])
def test_a_key_with_two_values_is_refused_though_its_column_is_not_read(saved, inner):
    with pytest.raises(DataError, match="two values for"):
        open_table(saved(ROW * 100 + f'{{"sex": "f", {inner}}}\n' + ROW))


def test_a_half_written_last_line(saved):
    with pytest.raises(DataError, match=r"Line 101 of log.jsonl .* half-written\. Wait until it is complete"):
        open_table(saved(ROW * 100 + ROW[:12]))


def test_a_half_written_array(saved):
    with pytest.raises(DataError, match=r"Line 102 of log.jsonl .* half-written"):
        open_table(saved("[\n" + (ROW[:-1] + ",\n") * 100 + ROW[:12]))


def test_a_cut_gzip_names_the_line_at_which_it_ends(saved):
    with pytest.raises(DataError, match=r"log.jsonl is cut short at line 101, .* half-written\. Wait"):
        open_table(saved(gzip.compress((ROW * 200).encode(), compresslevel=0)[: 15 + 100 * len(ROW) + 5]))


def test_a_log_that_grows_after_it_was_opened_is_not_read(saved):
    table = open_table(path := saved(ROW * 100))
    path.write_text(ROW * 100 + ROW[:12])
    with pytest.raises(DataError, match="changed during the audit"):
        list(table.batches(["sex"]))


def test_an_array_whose_inner_objects_open_like_its_rows(saved):
    rows = [{"id": str(row), "kin": [{"id": "a"}, {"id": "b"}] * 5} for row in range(50)]
    assert read(saved(json.dumps(rows)), ["id"]) == {"id": [row["id"] for row in rows]}
