"""What a joined table and a filtered one share: each stands for the source whose rows it holds."""

import hashlib
from collections.abc import Sequence

from fairpipe.fairness.data.source import DataSource


class Derived(DataSource):
    """A table that is made from others. It goes by the name of the first."""

    def __init__(self, parts: Sequence[DataSource], recipe: object) -> None:
        """`recipe` is all that, with the parts, settles its rows."""
        first = parts[0]
        super().__init__(first.name, first.schema)
        self._parts, self._recipe = parts, recipe
        self.live = any(part.live for part in parts)
        self.delimiter, self.sample, self.sheet = first.delimiter, first.sample, first.sheet
        self.headerless, self.hint = first.headerless, first.hint
        self.aliases, self.unusable = dict(first.aliases), dict(first.unusable)
        self.value_labels = dict(first.value_labels)
        self.missing, self.matches = dict(first.missing), first.matches
        # Reading a part may add to its notices, which are those of the whole.
        self.notices = first.notices
        for part in parts[1:]:
            self.notices += part.notices
            part.notices = self.notices

    def fingerprint(self) -> str:
        made_of = [[part.fingerprint() for part in self._parts], self._recipe]
        return hashlib.sha256(ascii(made_of).encode()).hexdigest()

    def close(self) -> None:
        for part in self._parts:
            part.close()

    def check_unchanged(self) -> None:
        for part in self._parts:
            part.check_unchanged()
