"""Running `fairpipe validate` on small tables, and reading what it says."""

import json
from dataclasses import dataclass

import pandas as pd


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def report(self):
        assert self.code not in (2, 70), self.err
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def rule(self):
        (rule,) = self.report["gate"]["rules"]
        return rule

    @property
    def verdict(self):
        return self.code, self.rule["reason"]

    def metric(self, name="demographic_parity_difference", attribute=...):
        found = [
            m for m in self.report["metrics"] if m["metric"] == name and attribute in (..., m["attribute"])
        ]
        assert len(found) == 1
        return found[0]

    def groups(self, attribute=...):
        return {row["group"]: row for row in self.report["groups"] if attribute in (..., row["attribute"])}

    def warning(self, code):
        return " ".join(notice["message"] for notice in self.report["warnings"] if notice["code"] == code)

    def sections(self, key):
        return [section for section in self.report["sections"] if section["key"] == key]

    def refused(self, *words):
        """Bad input: exit 2, no report, and one or two lines that hold all the words."""
        assert (self.code, self.out) == (2, ""), self.err
        assert 1 <= len(self.err.splitlines()) <= 2
        return all(word in self.err for word in words)


def _unless_given(defaults, options):
    return [part for pair in defaults.items() if pair[0] not in options for part in pair]


def validate_file(cli, path, *options):
    arguments = _unless_given({"--csv": path, "--format": "json"}, options)
    return Outcome(**vars(cli("validate", *arguments, *options)))


def validator(cli, folder):
    """A function that validates columns given by keyword: `p` or `s`, `g`, and `y` if there is one."""

    def validate(*options, min_group_size=1, **columns):
        path = folder / "table.csv"
        pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in columns.items()}).to_csv(
            path, index=False
        )
        roles = {"p": "--y-pred", "s": "--score", "y": "--y-true", "g": "--sensitive"}
        named = {option: name for name, option in roles.items() if name in columns}
        groups = ["--sensitive", named.pop("--sensitive")] if "g" in columns else []
        defaults = _unless_given({**named, "--min-group-size": min_group_size}, options)
        return validate_file(cli, path, *groups, *defaults, *options)

    return validate


def counted(columns, *rows):
    """Columns from rows whose last cell, `n`, counts their people."""
    return dict(zip([*columns, "n"], map(list, zip(*rows, strict=True)), strict=True))


def rates(**groups):
    """Columns `g` and `p` from each group's (selected, size) or (selected, size, blank)."""
    g, p = [], []
    for name, (selected, size, *blank) in groups.items():
        p += [1] * selected + [0] * (size - selected) + [None] * sum(blank)
        g += [name] * (size + sum(blank))
    return {"g": g, "p": p}
