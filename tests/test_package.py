import ast
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MAPPED = ("fairness", "flows", "tasks", "fixtures")
SOURCES = sorted(path for folder in ("fairpipe", *MAPPED) for path in (ROOT / folder).rglob("*.py"))


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["fairpipe", *(part for part in parts if part not in ("fairpipe", "__init__"))])


def test_no_two_classes_share_a_name():
    nodes = (node for path in SOURCES for node in ast.walk(ast.parse(path.read_bytes())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names["Report"] == 1
    assert not [name for name, count in names.items() if count > 1]


def test_the_wheel_holds_the_whole_tree_under_one_root(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder in ("fairpipe", *MAPPED):
        # The symlinks are for editors; the wheel must not depend on them.
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", *MAPPED))
        prefix = "" if folder == "fairpipe" else "fairpipe/"
        expected |= {
            prefix + path.relative_to(source).as_posix()
            for path in (source / folder).rglob("*")
            if path.is_file()
        }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    (wheel,) = (source / "dist").glob("fairpipe_flows-*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize(
    "public",
    ["fairpipe", "fairpipe.pipeline", "fairpipe.integration", "fairpipe.stats", "fairpipe.llm_evals"],
)
def test_every_public_name_loads(public):
    module = import_module(public)
    assert module.__all__
    assert all(callable(getattr(module, name)) for name in module.__all__)


def test_options_of_the_older_package_name_their_alternative():
    from fairpipe import execute_workflow
    from fairpipe.llm_evals import run_llm_eval

    with pytest.raises(TypeError, match=r"training\.params"):
        execute_workflow({}, None, class_weight="balanced")
    with pytest.raises(TypeError, match="base_url"):
        run_llm_eval({}, client=object())
