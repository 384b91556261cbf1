"""Where a table is: at a path, or at a URL, which stays text because `Path` would fold its slashes."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from fairpipe.fairness.core.errors import ConfigError

_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
# A password, a signed query or a token before the host. Azure writes its container there.
_CREDENTIALS = re.compile(r"://[^/]*:.*@|\?|^(?!abfs|wasb|az:)[^/]*//[^/]*@", re.IGNORECASE | re.DOTALL)


def locate(given: str | os.PathLike[str]) -> Path | str:
    """A path or `file://` URL as a `Path`, and another URL as it is. A refused URL is never quoted."""
    if "://" not in (text := os.fspath(given)):
        return Path(text)
    if not _URL.match(text) or "::" in text.partition("[")[0]:
        raise ConfigError("the data's URL must name one store, as in s3://bucket/folder.")
    # A URL is saved with the config, in MLflow and among the flow's parameters.
    if _CREDENTIALS.search(text):
        raise ConfigError(
            "the data's URL holds credentials or a query, which would be saved with the run. "
            "Leave them out, and give credentials in the environment, such as AWS_ACCESS_KEY_ID."
        )
    return Path(text[7:]) if text.startswith("file://") else text


def expand_home(path: Path) -> Path:
    """Expand a leading `~`. One that names no user, as in Excel's `~$loans.xlsx`, is part of the name.

    A relative path may be written with the backslashes of Windows.
    """
    # An absolute path may have been checked to lie in some folder, so it must stay as it is.
    if not path.is_absolute() and "\\" in str(path) and not os.path.lexists(path):
        path = Path(str(path).replace("\\", "/"))
    try:
        return path.expanduser()
    except (RuntimeError, ValueError):
        return path


def _located(given: Any) -> Any:
    return locate(given) if isinstance(given, str) else given


Location = Annotated[Path | str, BeforeValidator(_located)]
"""As a flow's parameter, it refuses credentials before Prefect stores them."""
