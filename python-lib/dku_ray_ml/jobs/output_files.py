"""The files of a table that a job writes. They are uploads, which stay unseen until all are complete."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..checks.output_files import SUCCESS, check_output
from ..cluster.session import Session
from ..errors import JobError, StorageError
from ..spec.jobs import WritingJob
from ..storage.lease import WriteLock
from ..storage.store import Store


@dataclass
class Upload:
    path: str
    id: str
    receipts: list[str] = field(default_factory=list)  # of its parts, once a worker has filled it
    is_complete: bool = False


class OutputFiles:
    """As a context manager, it aborts the uploads if the job fails."""

    def __init__(self, job: WritingJob, store: Store) -> None:
        self._job, self._store = job, store
        self._uploads: dict[str, Upload] = {}

    def __enter__(self) -> "OutputFiles":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(StorageError):
            self.abort()

    @property
    def paths(self) -> list[str]:
        return list(self._uploads)

    def upload(self, path: str) -> Upload:
        """Begun now, unless it has been."""
        if path not in self._uploads:
            self._uploads[path] = Upload(path, self._store.begin_upload(path))
        return self._uploads[path]

    def abort(self, *uploads: Upload) -> None:
        """These, or all that are not complete."""
        for upload in uploads or [upload for upload in self._uploads.values() if not upload.is_complete]:
            self._store.abort_upload(upload.path, upload.id)
            del self._uploads[upload.path]

    def complete(self) -> None:
        """Make the files seen, beside any earlier ones."""
        for upload in self._uploads.values():
            if not upload.is_complete:
                self._store.complete_upload(upload.path, upload.id, upload.receipts)
                upload.is_complete = True

    def publish(self, session: Session, afterwards: Callable[[], None] = lambda: None) -> None:
        """The files replace the earlier ones. No other job can do the same until `afterwards` has run."""
        with WriteLock(self._store, self._job.id).held(self._job.settings.wait_seconds) as lock:
            session.commit()
            self._replace_earlier(lock)
            afterwards()

    def _replace_earlier(self, lock: WriteLock) -> None:
        """S3 has no rename, so `SUCCESS` is deleted first and written last. A failure deletes the new files."""
        store = self._store
        earlier, present = check_output(self._job, store), store.paths("")
        if self._job.appends and SUCCESS not in present:  # an append that was killed half way
            store.delete([path for path in present if any(f"-{writer}." in path for writer in lock.expired)])
        store.delete([SUCCESS])
        try:
            self.complete()
            lock.check()
        except (StorageError, JobError) as error:
            store.delete(list(self._uploads))
            if SUCCESS in present and isinstance(error, StorageError):
                store.write(SUCCESS, b"")
            raise
        store.delete([path for path in earlier if path != SUCCESS])
        store.write(SUCCESS, b"")
