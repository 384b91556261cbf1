"""What each file format gives to `Table`."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from fairpipe.fairness.core.results import Notice

BATCH_ROWS = 1 << 18


def name_key(name: str) -> str:
    """What the ways to type a column's name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


class Source(ABC):
    """Columns by position, as they are stored. Names may repeat."""

    names: list[str]
    delimiter: str | None = None
    """Set where numbers are written in the saving program's locale, of which the delimiter is a hint."""
    sample: Sequence[Sequence[str]] = ()
    """The first rows, if cells are text."""
    headerless = False
    """Whether the names were made up."""
    hint = ""
    """A sentence for the user who asks for a column that is not there."""
    sheet: str | None = None
    """The sheet that was read, if the workbook has others."""
    divisible = False
    """Whether runs of its rows can be read apart, on other machines."""
    first_row = 1

    def __init__(self, name: str) -> None:
        self.name = name
        self.notices: list[Notice] = []
        self.marks: dict[str, set[str]] = {}
        """For the columns that were searched ahead, the decimal marks that their cells show."""
        self.aliases: dict[str, str] = {}
        """Other names that a column goes by, each with its own."""
        self.unusable: dict[str, str] = {}
        """The columns whose values are not in the file, each with the error for a user who names it."""
        self.unsettled: dict[str, str] = {}
        """The columns of numbers that had to stay text, each with the error for a model that uses it."""

    def split(self, most: int) -> Sequence["Source"]:
        """Consecutive runs of the rows, with the columns and types of the whole."""
        return [self]

    def needs_marks(self, position: int) -> bool:
        """Whether to search a column for its decimal mark ahead, so that all its runs read it alike."""
        return False

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise unless this machine sees the files that were opened."""

    def note(self, code: str, message: str) -> None:
        """Add a notice, once however often the source is read."""
        if (notice := Notice(code=code, message=message)) not in self.notices:
            self.notices.append(notice)

    @abstractmethod
    def read(self, positions: Sequence[int], plain: Collection[int]) -> Iterator[list[pa.Array]]:
        """Yield runs of rows, an array per position. Text at `plain` need not be dictionary-encoded."""

    @abstractmethod
    def digest(self) -> str:
        """The SHA-256 of the content."""
