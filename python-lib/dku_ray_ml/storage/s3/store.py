"""S3 through boto3, which unlike pyarrow can pin a read to an ETag, renew keys and send SSE headers."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

import botocore.exceptions as aws
import urllib3.exceptions

from ...errors import NotFoundError, StorageError
from ...spec.locations import Entry, Location
from ..credentials import Credentials, Keyring, without_secrets
from ..store import changed
from .client import encryption_options, new_client, new_session
from .refusals import is_refusal, remedy_for

Result = TypeVar("Result")

_BUSY = {"SlowDown", "RequestTimeout", "Throttling", "OperationAborted", "IncompleteBody"}
_DROPPED = (
    aws.ConnectionError,
    aws.HTTPClientError,
    aws.IncompleteReadError,
    aws.FlexibleChecksumError,
    urllib3.exceptions.SSLError,  # botocore lets it through while a body is read
)
_LOOKUP_TRIES = 7  # for a node's own role, whose service misses some of the processes that ask at once
_ARCHIVES = ("GLACIER", "DEEP_ARCHIVE")
_KEY_NAMES = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_CONTENT_TYPES = {"html": "text/html; charset=utf-8", "json": "application/json"}


class _ReplacedError(StorageError):
    pass


class _RefusedError(StorageError):
    pass


class S3Store:
    def __init__(self, location: Location, name: str, keyring: Keyring) -> None:
        self._location, self._name, self._keyring = location, name, keyring
        self._bucket, _, self._root = location.url.removeprefix("s3://").partition("/")
        self._lock = threading.Lock()
        self._made: tuple[Credentials | None, Any] | None = None
        self._archived: set[str] = set()  # of the paths that were listed
        self._encryption = encryption_options(location)

    def url(self, path: str = "") -> str:
        return f"s3://{self._bucket}/{self._key(path)}"

    def paths(self, folder: str) -> list[str]:
        return sorted(entry.path for entry in self.entries(folder))

    def entries(self, folder: str = "") -> Iterator[Entry]:
        below = self._list(f"{self._key(folder)}/".lstrip("/"))
        try:
            first = next(below, None)
        except _RefusedError:
            if not (first := self._root_as_file(folder)):
                raise
        if first := first or self._root_as_file(folder):
            yield first
            yield from below

    def peek(self, up: int, folder: str) -> list[str]:
        parts = self._root.split("/") if self._root else []
        if up > len(parts):
            return []
        prefix = "".join(f"{part}/" for part in (*parts[: len(parts) - up], folder) if part)
        try:  # a role confined to the root is refused, and that is no expiry
            page = self._call("list", "", lambda c: c.list_objects_v2(Bucket=self._bucket, Prefix=prefix), renews=False)
        except _RefusedError:
            return []
        return [item["Key"].removeprefix(prefix) for item in page.get("Contents", [])]

    def dated(self, prefix: str) -> Iterator[tuple[Entry, datetime]]:
        """The files whose whole key starts with `prefix`, in key order, and when each was written."""
        request = {"Bucket": self._bucket, "Prefix": prefix}
        skip = len(self._root) + 1 if self._root else 0
        while True:
            page = self._call("list", "", lambda client: client.list_objects_v2(**request))
            for item in page.get("Contents", []):
                if item.get("StorageClass") in _ARCHIVES:
                    self._archived.add(item["Key"][skip:])
                if not item["Key"].endswith("/"):
                    yield Entry(item["Key"][skip:], item["Size"], item["ETag"].strip('"')), item["LastModified"]
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def check_readable(self, entries: Sequence[Entry]) -> None:
        # A restored file keeps its storage class, so only a read tells.
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda one: self.read_range(one, 0, 1), [e for e in entries if e.path in self._archived]))

    def read(self, path: str) -> bytes:
        try:
            return self._get(path)
        except _RefusedError as error:
            # AWS answers 403 for a missing key to a role that may list only a prefix.
            if any(entry.path == path for entry in self._list(self._key(path))):
                raise
            raise NotFoundError(f"{self.url(path)} does not exist.") from error

    def read_range(self, entry: Entry, start: int, stop: int) -> bytes:
        try:
            return self._get(entry.path, Range=f"bytes={start}-{stop - 1}", IfMatch=f'"{entry.etag}"')
        except NotFoundError as error:
            raise changed(self.url(entry.path), "deleted") from error
        except _ReplacedError as error:
            raise changed(self.url(entry.path), "replaced") from error

    def write(self, path: str, content: bytes) -> None:
        kind = _CONTENT_TYPES.get(path.rpartition(".")[2], "application/octet-stream")
        self._on("write", "put_object", path, Body=content, ContentType=kind, **self._encryption)

    def delete(self, paths: Sequence[str]) -> None:
        # Not DeleteObjects, whose checksum many S3-compatible servers reject.
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(partial(self._on, "delete", "delete_object"), paths))

    def begin_upload(self, path: str) -> str:
        return str(self._on("write", "create_multipart_upload", path, **self._encryption)["UploadId"])

    def put_part(self, path: str, upload: str, number: int, content: bytes) -> str:
        return str(self._on("write", "upload_part", path, UploadId=upload, PartNumber=number, Body=content)["ETag"])

    def complete_upload(self, path: str, upload: str, receipts: Sequence[str]) -> None:
        parts = [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(receipts, 1)]
        try:
            self._on("write", "complete_multipart_upload", path, UploadId=upload, MultipartUpload={"Parts": parts})
        except NotFoundError:
            self._on("read", "head_object", path)  # there if only the reply to an earlier try was lost

    def abort_upload(self, path: str, upload: str) -> None:
        self._on("abort the upload of", "abort_multipart_upload", path, UploadId=upload)

    def _key(self, path: str) -> str:
        return "/".join(part for part in (self._root, path) if part)

    def _root_as_file(self, folder: str) -> Entry | None:
        if folder or not self._root:
            return None
        try:
            # A role confined to a prefix is refused the key of the same name: that is no expiry.
            head = self._call("read", "", lambda c: c.head_object(Bucket=self._bucket, Key=self._root), renews=False)
        except (NotFoundError, _RefusedError):
            return None
        return Entry("", head["ContentLength"], head["ETag"].strip('"'))

    def _list(self, prefix: str) -> Iterator[Entry]:
        return (entry for entry, _ in self.dated(prefix))

    def _get(self, path: str, **options: str) -> bytes:
        request = {"Bucket": self._bucket, "Key": self._key(path), **options}
        content: bytes = self._call("read", path, lambda client: client.get_object(**request)["Body"].read())
        return content

    def _on(self, verb: str, operation: str, path: str, **options: Any) -> Any:
        request = {"Bucket": self._bucket, "Key": self._key(path), **options}
        return self._call(verb, path, lambda client: getattr(client, operation)(**request))

    def _call(self, verb: str, path: str, request: Callable[[Any], Result], renews: bool = True) -> Result:
        """Run a request to its end, through expired credentials, throttling and dropped connections.

        botocore's errors are not chained, as they can quote the signed request with its token.
        """
        cannot = partial("Cannot {} {}: {}".format, verb, self.url(path))
        refusals, lookups, pause, failing_since = 0, 0, 0.1, None
        while True:
            used = self._keyring.get(self._name)
            try:
                return request(self._client(used))
            except aws.ClientError as error:
                code = error.response.get("Error", {}).get("Code", "")
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                message = error.response.get("Error", {}).get("Message") or ""
                cause = without_secrets(f"{code}: {message}".rstrip(".: "), used.secrets if used else ())
                remedy = remedy_for(error.response)
                if is_refusal(error.response):
                    refusals += 1
                    if self._keyring.get(self._name) != used or (renews and self._keyring.renew(self._name, refusals)):
                        continue
                    raise _RefusedError(cannot(f"S3 refused the credentials ({cause})."), remedy) from None
                if code == "NoSuchBucket":
                    raise StorageError(
                        cannot("the bucket does not exist."), "Check its name and the endpoint."
                    ) from None
                if status == 404:
                    raise NotFoundError(f"{self.url(path)} does not exist.") from None
                if status in (412, 416):
                    raise _ReplacedError(code) from None
                if status not in (429, 500, 502, 503, 504) and code not in _BUSY:
                    raise StorageError(cannot(f"{cause}."), remedy) from None
            except _DROPPED as error:
                if "CERTIFICATE_VERIFY_FAILED" in (cause := str(error)):
                    remedy = "Name its authority's certificate in AWS_CA_BUNDLE, on DSS and on every node."
                    raise StorageError(cannot(f"the server's certificate is not trusted ({cause})."), remedy) from None
            except (aws.NoCredentialsError, aws.CredentialRetrievalError) as error:
                lookups += 1
                if lookups == _LOOKUP_TRIES:
                    raise StorageError(cannot(f"{error}."), "Give the node a role, or send it credentials.") from None
                with self._lock:
                    self._made = None  # a client keeps the finding that there are none
                time.sleep(0.1 * 2**lookups * random.uniform(0.5, 1.5))
                continue
            except (aws.BotoCoreError, ValueError) as error:
                raise StorageError(cannot(f"{error}."), "Check the location and its credentials.") from None
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since > self._keyring.patience_seconds:
                raise StorageError(
                    cannot(f"S3 keeps failing ({cause})."), "Check the endpoint and the network path to it."
                )
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, self._keyring.patience_seconds / 16)

    def _client(self, credentials: Credentials | None) -> Any:
        with self._lock:
            if not self._made or self._made[0] != credentials:
                keys = {} if credentials is None else dict(zip(_KEY_NAMES, astuple(credentials), strict=True))
                session = new_session(**{name: key or None for name, key in keys.items()})
                self._made = credentials, new_client(session, self._location, attempts=1)
            return self._made[1]
