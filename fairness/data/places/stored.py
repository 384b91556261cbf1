"""Objects in a store that fsspec knows, which can be read at any offset and from any machine."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from fairpipe.fairness.core.errors import ConfigError, DataError, FairpipeError, MissingFileError

_TAGS = ("ETag", "etag", "generation")
_DRIVERS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}


@contextmanager
def _store(url: str) -> Iterator[tuple[Any, str]]:
    """The URL's file system, and its path there. A driver's message can quote a key, so none is passed on."""
    import fsspec

    scheme = url.partition("://")[0]
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError:
        driver = _DRIVERS.get(scheme, f"'fsspec[{scheme}]'")
        raise ConfigError(f"{scheme}:// needs a driver. Install it with: pip install {driver}") from None
    except ValueError:
        raise ConfigError(f"fsspec knows no store called {scheme}://. Check the URL.") from None
    try:
        # A listing that fsspec remembered would hide a changed object.
        yield fsspec.url_to_fs(url, use_listings_cache=False)
    except (FairpipeError, pa.ArrowException):
        raise
    except FileNotFoundError:
        raise MissingFileError(f"{url} does not exist. Check the URL.") from None
    except Exception as error:
        raise DataError(
            f"{url} cannot be read ({type(error).__name__}). Check the URL, the endpoint and the "
            "credentials, and that the object is whole."
        ) from None


@dataclass(frozen=True)
class InStore:
    """An object as it was when it was listed. It holds no credentials: each machine uses its own."""

    url: str
    size: int | None
    tag: str
    """What the store changes with the content, if it has such a thing."""
    modified: str

    @classmethod
    def described(cls, url: str, info: dict[str, Any]) -> "InStore":
        tag = next((str(info[key]).strip('"') for key in _TAGS if info.get(key)), "")
        return cls(url, info["size"], tag, "" if tag else str(info.get("mtime") or info.get("created")))

    def now(self) -> "InStore":
        with _store(self.url) as (store, path):
            return self.described(self.url, store.info(path))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        # Reading ahead would fetch the columns that nobody asked for.
        with _store(self.url) as (store, path), store.open(path, "rb", cache_type="none") as file:
            yield file

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def digest(self) -> str:
        """By its tag, so that nothing is downloaded. A time is too coarse to stand in for one."""
        if self.tag:
            return hashlib.sha256(f"{self.size} {self.tag}".encode()).hexdigest()
        digest = hashlib.sha256()
        with self.open() as file:
            while block := file.read(1 << 24):
                digest.update(block)
        return digest.hexdigest()


def is_folder_at(url: str) -> bool:
    """Whether a store has objects under a URL. A web server has no folders."""
    if url.startswith(("http://", "https://")):
        return False
    with _store(url) as (store, path):
        return bool(store.isdir(path))


def objects_at(url: str) -> dict[str, InStore]:
    """The objects under a URL, by their relative names. If it names one object, that one is called ''."""
    from fsspec import AbstractFileSystem

    with _store(url) as (store, path):
        if (info := store.info(path))["type"] != "directory":
            return {"": InStore.described(url, info)}
        # One that lists a folder at a time would by default skip those that it cannot list.
        walks = type(store).find is AbstractFileSystem.find and not store.async_impl
        found = store.find(path, detail=True, **({"on_error": "raise"} if walks else {}))
    names = {name.removeprefix(path.rstrip("/")).lstrip("/"): info for name, info in found.items()}
    return {
        name: InStore.described(f"{url.rstrip('/')}/{name}", names[name])
        for name in sorted(names, key=lambda name: name.split("/"))
        if name and not name.endswith("/")  # Consoles make an empty object for each folder.
    }
