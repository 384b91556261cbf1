"""Delta tables, through deltalake, which applies deletion vectors and column mapping."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from fairpipe.fairness.core.errors import DataError, FairpipeError, missing_extra
from fairpipe.fairness.data.arrow.arrays import CODED_TEXT, is_text
from fairpipe.fairness.data.arrow.conversion import as_stored, without_views
from fairpipe.fairness.data.engine.connection import quoted
from fairpipe.fairness.data.places.files import OnDisk
from fairpipe.fairness.data.places.listing import DELTA_LOG, Listing
from fairpipe.fairness.data.places.stored import is_folder_at
from fairpipe.fairness.data.source import Batches, Column, DataOrigin, DataSource, Piece
from fairpipe.fairness.data.sources.parquet import Parquet


def open_if_own(origin: DataOrigin) -> DataSource | None:
    """A folder or URL with a Delta log."""
    if isinstance(place := origin.place, str):
        url = place.rstrip("/")
        is_delta = "*" not in url and is_folder_at(f"{url}/{DELTA_LOG}")
        return Delta(url, url.rpartition("/")[2]) if is_delta else None
    if place is None or origin.file or not (place / DELTA_LOG).is_dir():
        return None
    return Delta(place := place.resolve(), place.name)


def _storage_options() -> dict[str, str] | None:
    """Unlike the other drivers, deltalake must be told twice that an endpoint has no TLS."""
    return {"allow_http": "true"} if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://") else None


class Delta(DataSource):
    """The version that was current when it was opened, whatever is written meanwhile."""

    def __init__(self, place: Path | str, name: str) -> None:
        super().__init__(name)
        self._place = place
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise missing_extra(f"{name} is a Delta table", "delta") from None
        with self._reading():
            self._table = DeltaTable(place, storage_options=_storage_options())
            self.version = self._table.version()
            files = sorted(uri.rpartition("/")[2] for uri in self._table.file_uris())
            self._identity = repr((self._table.metadata().id, self.version, files))
        with self._query("select * from delta limit 0") as rows:
            self.schema = [Column(field.name, without_views(field.type)) for field in rows.schema]
        self.note("delta_version", f"Version {self.version} of the Delta table {name} was read.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FairpipeError:
            raise
        except Exception as error:  # deltalake raises some as plain exceptions.
            # A store's message can quote a key.
            reason = type(error).__name__
            raise DataError(
                f"The Delta table {self.name} cannot be read ({reason}). Check that its log and its files "
                "are all there and may be read. If it uses a newer feature, upgrade deltalake."
            ) from None

    @contextmanager
    def _query(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        from deltalake import QueryBuilder

        # With one partition the rows come in the same order every time, which a seeded split relies on.
        engine = QueryBuilder({"datafusion.execution.target_partitions": "1"})
        with self._reading():
            yield pa.RecordBatchReader.from_stream(engine.register("delta", self._table).execute(sql))

    def _runs(self, positions: Sequence[int], plain: Collection[int], *, grouped: bool = False) -> Batches:
        names = [quoted(self.schema[at].name) for at in positions]
        columns = ", ".join(f'{name} as "#{at}"' for at, name in enumerate(names))
        counted = f"select {columns}, count(*) from delta group by {', '.join(dict.fromkeys(names))}"
        with self._query(counted if grouped else f"select {columns} from delta") as rows:
            for batch in rows:
                arrays = [as_stored(batch.column(i), at in plain) for i, at in enumerate(positions)]
                yield [*arrays, *batch.columns[len(positions) :]]

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        return self._runs(positions, plain)

    def distinct_rows(self, positions: Sequence[int]) -> Batches | None:
        nested = any(pa.types.is_nested(self.schema[at].type) for at in positions)
        return None if nested else self._runs(positions, (), grouped=True)

    def pieces(self) -> Sequence[Piece]:
        """Its files, if they are plain Parquet on disk: with no deleted row and no renamed column."""
        whole, protocol = [Piece(self.fingerprint(), self)], self._table.protocol()
        features = set(protocol.reader_features or ()) - {"timestampNtz"}
        if isinstance(self._place, str) or protocol.min_reader_version == 2 or features:
            return whole
        paths = sorted(map(Path, self._table.file_uris()))
        if not all(path.is_relative_to(self._place) and path.is_file() for path in paths):
            return whole
        files = {path.relative_to(self._place).as_posix(): OnDisk.at(path) for path in paths}
        plain = Parquet(Listing(self._place, self.name, files, ()), list(files))
        by_folder = self._table.metadata().partition_columns
        zoned = any(name in by_folder and pa.types.is_timestamp(kind) for name, kind in self.schema)
        if zoned or not set(self.names) <= set(plain.names):
            return whole
        stored = [Column(name, CODED_TEXT if is_text(kind) else kind) for name, kind in self.schema]
        return plain.typed_as(stored).pieces()

    def fingerprint(self) -> str:
        """By the log alone: a version never changes, nor do its files."""
        return hashlib.sha256(self._identity.encode()).hexdigest()
