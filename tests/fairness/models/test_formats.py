"""A new kind of model file is one module in `formats/`."""

import sys

import pytest

from fairpipe.fairness.models import formats
from tests.faults.model_audits import applicants, auditor, gap_of

TOY = """
import numpy as np
from fairpipe.fairness.models.formats import ModelFormat
from fairpipe.fairness.models.predictor import Predicted, Predictor

class Sign(Predictor):
    def _predict(self, rows):
        return Predicted(np.where(rows.iloc[:, 0] > 0, 1, 0), None)

def load(content, name, trusted):
    return Sign(name=name, classes=[0, 1], has_scores=False, columns=content.decode().split()[1:])

FORMAT = ModelFormat("toy", "hand", lambda raw: raw[:3] == b"toy", "toy", lambda keys: keys["data"], load)
"""


@pytest.fixture
def toy_format(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(TOY)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    formats.formats.cache_clear()
    yield
    formats.formats.cache_clear()
    sys.modules.pop(f"{formats.__name__}.toy", None)


@pytest.mark.parametrize("model", ["saved/sign.txt", "saved"], ids=["file", "mlflow"])
def test_a_format_in_one_file_is_audited(toy_format, cli, tmp_path, monkeypatch, model):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / "sign.txt").write_text("toy score")
    (tmp_path / "saved" / "MLmodel").write_text("flavors: {toy: {data: sign.txt}}")
    rows = applicants(500, lead=1)
    done = auditor(cli, tmp_path, monkeypatch)(rows, predictions={"model": model, "y_true": "y"})
    assert done.gap == pytest.approx(gap_of(rows.score > 0, rows))
