import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MAPPED = ("fairness", "flows", "tasks", "fixtures")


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
    "door", ["fairpipe", "fairpipe.pipeline", "fairpipe.integration", "fairpipe.stats", "fairpipe.llm_evals"]
)
def test_every_public_name_loads(door):
    module = import_module(door)
    assert module.__all__
    assert all(callable(getattr(module, name)) for name in module.__all__)


def test_options_of_the_older_package_name_their_alternative():
    from fairpipe import execute_workflow
    from fairpipe.llm_evals import run_llm_eval

    with pytest.raises(TypeError, match=r"training\.params"):
        execute_workflow({}, None, class_weight="balanced")
    with pytest.raises(TypeError, match="base_url"):
        run_llm_eval({}, client=object())
