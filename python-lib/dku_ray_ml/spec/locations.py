"""Where data lies and how it is laid out. Nothing here is secret."""

import os
from typing import Literal, NamedTuple

from ..errors import SettingsError
from .fields import Record


class Entry(NamedTuple):
    """One version of one file. Its path is relative to a location, and empty if that is the file itself."""

    path: str
    size: int
    etag: str


class Location(Record):
    url: str
    endpoint: str = ""
    region: str = ""
    path_style: bool = False
    host_style: bool = False  # the bucket goes into the host name, even of a custom endpoint
    encryption: Literal["", "AES256", "aws:kms"] = ""
    kms_key_id: str = ""

    @property
    def scheme(self) -> str:
        """Empty for a path."""
        return "" if self.url.startswith("/") else self.url.partition("://")[0]

    def holds(self, other: "Location") -> bool:
        return self.endpoint == other.endpoint and f"{other.url}/".startswith(f"{self.url}/")


def normal_url(text: str | os.PathLike[str]) -> str:
    """An `s3://` URL or an absolute path, with no trailing slash."""
    scheme, found, rest = os.fspath(text).partition("://")
    if not found or scheme == "file":
        return os.path.abspath(os.path.expanduser(rest or scheme))
    if scheme.lower() not in ("s3", "s3a", "s3n") or not rest.strip("/"):
        raise SettingsError(
            f"'{scheme}://' with this path is not a place that can be used. Give s3://bucket/prefix or a local path."
        )
    return f"s3://{rest.strip('/')}"


class Dialect(Record):
    """How a text file is cut into rows and fields."""

    separator: str
    quote: str = '"'
    escape: str = ""
    encoding: str = "utf-8"
    header: bool = True
    skip_before: int = 0
    skip_after: int = 0
    gzip: bool = False
    dates: str = "ISO"  # or "HIVE"
    is_for_spreadsheets: bool = False  # text that one would run as a formula is written after an apostrophe
    nested: str = "json"  # how arrays and maps are written


class TableVersion(Record):
    """One version of a Delta or an Iceberg table."""

    format: Literal["Delta", "Iceberg"]
    id: str  # the version, or the snapshot's id
    columns: str  # Arrow's schema in base64. Each field's metadata says how a file knows it


class DeleteFile(NamedTuple):
    """A list of rows that a Delta or an Iceberg table has deleted, and that its data files still hold."""

    kind: Literal["vector", "positions", "equality"]
    file: Entry | None  # None: a vector that the log itself holds
    span: tuple[int, int] = (0, 0)  # of a vector: its bytes in the file
    inline: str = ""  # a vector without a file, in base64
    data_file: str = ""  # of positions: the URL by which the file names the data file that is meant
    columns: str = ""  # of equality deletes: those that are compared, as in `TableVersion`


class Source(Record):
    """A table. The fields past `location` say what DSS knows of it; without them the files decide."""

    location: Location
    paths: list[str] | None = None
    dialect: Dialect | None = None
    schema_kinds: dict[str, str] | None = None
    local_times: list[str] = []  # the timestamps that have no zone; DSS's others are in UTC
    dimension_kinds: dict[str, str] = {}
    dimension_values: dict[str, dict[str, str | None]] = {}  # by path
    version: TableVersion | None = None  # set: `paths` and `dimension_values` are that version's
    delete_files: list[DeleteFile] = []
    deletes: dict[str, list[int]] = {}  # by path, the indexes of the delete files that apply
    origin: str = ""  # of rows that were staged here for one job, in words
    digest: str = ""  # of those rows, by which a later job knows them again

    @property
    def name(self) -> str:
        """For people."""
        return self.origin or self.location.url

    def without_files(self) -> "Source":
        """As a worker is told of it: each is sent its own parts alone."""
        return self.model_copy(update={"paths": None, "dimension_values": {}, "delete_files": [], "deletes": {}})
