"""Keeping a database's password apart from its URL, which is saved with every run."""

import re
from typing import Self
from urllib.parse import quote, unquote

from fairpipe.fairness.core.errors import ConfigError

_SECRET = r"passw|passphrase|passcode|pwd|secret|token|credential|(?:private|api|access)_?key|odbc_connect"
# People paste passwords unescaped, so one ends at the first @ that a whole address follows.
_DATABASE_URL = re.compile(
    rf"""(?P<scheme>[\w+]+)://
    (?:(?P<user>[^:/?]*)(?::(?P<password>.*?))?@)??
    (?P<address>(?:(?:\[[^@\]]*\]|[\w.%\\-]*)(?::\d+)?,?){{1,8}}+(?:/[^?@=]*)?)
    (?:\?(?P<options>\w+=[^@]*|(?:[^@]*&)?\w*(?:user|{_SECRET})\w*=.*))?""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_IN_TEXT = re.compile(r"(:/+[^\s:/]*:)\S*(?=@)|(\b(?:password|pwd)\s*=\s*)\S+", re.IGNORECASE)


class Login(str):
    """A database's URL without its secrets. Whatever prints, saves or sends it gets only that text."""

    whole: str
    """The URL to connect with."""
    secrets: tuple[str, ...]

    @classmethod
    def of(cls, url: str) -> Self:
        if not (parts := _DATABASE_URL.fullmatch(url)):
            raise ConfigError(
                "the database's URL cannot be read. Write it as postgresql://user@host:5432/database, "
                "with any options after a ?."
            )
        start, user = f"{parts['scheme'].lower()}://", _escaped(parts["user"] or "")
        shown, given, secrets = [], [], [parts["password"]] if parts["password"] else []
        for option in filter(None, re.split(r"&(?=\w+=)", parts["options"] or "")):
            key, _, value = option.partition("=")
            if re.search(_SECRET, key, re.I) or re.search(rf"(?:{_SECRET})\w*\s*=", unquote(value), re.I):
                secrets.append(value)
                # Only an ODBC string is written by `quote_plus`, whose + is a space.
                given.append(option if key == "odbc_connect" else f"{key}={_escaped(value)}")
            else:
                shown.append(option)
        login = cls(start + (user and f"{user}@") + parts["address"] + _query(shown))
        named = f"{user}:{_escaped(parts['password'])}" if parts["password"] else user
        login.whole = start + (named and f"{named}@") + parts["address"] + _query(shown + given)
        login.secrets = tuple(secrets)
        return login

    def hide(self, message: str) -> str:
        """A driver's message without the secrets, however it spells them."""
        for secret in filter(None, self.secrets):
            for spelling in (secret, _escaped(secret), unquote(secret)):
                message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", message)
        return without_passwords(message)


def _escaped(text: str) -> str:
    return quote(unquote(text, errors="surrogateescape"), safe="", errors="surrogateescape")


def _query(options: list[str]) -> str:
    return f"?{'&'.join(options)}" if options else ""


def without_passwords(message: str) -> str:
    """A message that may quote a URL or a connection string, such as one typed in the wrong place."""
    return _IN_TEXT.sub(lambda found: f"{found[1] or found[2]}***", message)
