"""Show or clear the workspace's cache, which holds copies of the audited rows."""

from typing import Annotated

from typer import Option


def command(
    clear: Annotated[bool, Option("--clear", help="Remove the cached files. Recordings stay.")] = False,
) -> None:
    from fairpipe.fairness.storage.cache import describe

    print(describe(clearing=clear))
