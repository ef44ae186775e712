"""Scores as one CSV file. The workers write hidden parts beside it, and one of them joins those."""

from contextlib import suppress

from ...cluster.session import Session
from ...errors import StorageError
from ...spec.jobs import ScoreJob
from ...spec.locations import Location
from ...storage.backends import open_store
from ...storage.store import Store
from ...storage.streams import MIB, PartWriter
from ...workers.pool import WorkerPool
from ...workers.worker import Worker
from ..output_files import OutputFiles

_COPIED_BYTES = 8 * MIB


def join_and_publish(job: ScoreJob, pool: WorkerPool, store: Store, output: OutputFiles, session: Session) -> None:
    """The file is replaced in one step, so a reader sees the old one or the new."""
    parts = output.paths
    try:
        output.complete()
        whole = output.upload(job.output_file)
        whole.receipts = pool.with_recovery(
            lambda: pool.first(_join, job.output, job.parts_folder, whole.path, whole.id)
        )
        session.commit()
        output.complete()
    finally:
        with suppress(StorageError):
            store.delete(parts)


def _join(worker: Worker, location: Location, folder: str, path: str, upload: str) -> list[str]:
    store = open_store("output", location, worker.keyring)
    sink = PartWriter(store, path, upload)
    for entry in sorted(store.entries(folder)):
        for start in range(0, entry.size, _COPIED_BYTES):
            sink.write(store.read_range(entry, start, min(start + _COPIED_BYTES, entry.size)))
            worker.heartbeat()
    return sink.finish()
