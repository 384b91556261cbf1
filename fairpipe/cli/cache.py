"""`fairpipe cache`."""

from typing import Annotated

from typer import Option


def cache(
    clear: Annotated[bool, Option("--clear", help="Remove the cached files. Recordings stay.")] = False,
) -> None:
    """Show or clear the workspace's cache, which holds copies of the audited rows."""
    from fairpipe.fairness.storage.cache import describe

    print(describe(clearing=clear))
