"""Refusing, before the work is done, an output that has nowhere to go or would replace an input."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from fairpipe.fairness.errors import ConfigError, StorageError
from fairpipe.fairness.report.folder import CONFIG, MANIFEST, MODEL, REPORTS, check_folder
from fairpipe.fairness.yaml_files import expand_home

Files = Mapping[str, Path | None]
"""The files that a command is to write, by the option that names each."""


def check_outputs(inputs: Iterable[object], files: Files, folder: Path | None = None) -> None:
    """`folder` is the output folder. Inputs that are no `Path`, such as URLs, cannot be replaced."""
    read = [expand_home(one) for one in inputs if isinstance(one, Path)]
    taken: dict[Path, str] = {}
    for option, path in files.items():
        if path is None or path.is_char_device() or path.is_fifo():
            continue
        if any(_within(path, one) for one in read):
            raise ConfigError(f"{option} would replace {path}, which is an input. Choose another file.")
        if (first := taken.setdefault(path.resolve(), option)) != option:
            raise ConfigError(f"{option} would replace {first}, {path}. Choose another file.")
        if path.is_dir():
            raise StorageError(f"{option} names a folder, {path}. Name a file.")
        check_folder(path.resolve().parent)
    if folder is not None:
        check_folder(folder)
        # An audit can be run again from the config that it saved.
        saved = [] if (folder / MANIFEST).exists() else [CONFIG]
        for path in (folder / name for name in (*REPORTS, MANIFEST, MODEL, *saved)):
            if any(_same(path, one) for one in read):
                raise ConfigError(
                    f"--output-dir would replace {path}, which is an input. Choose another folder."
                )


def _same(path: Path, other: Path) -> bool:
    return path.is_file() and other.is_file() and path.samefile(other)


def _within(path: Path, source: Path) -> bool:
    """A folder that is an input, such as a partitioned table, is all its files but a report for people."""
    if source.is_dir() and path.suffix.lower() not in (".md", ".html"):
        return path.exists() and path.resolve().is_relative_to(source.resolve())
    return _same(path, source)
