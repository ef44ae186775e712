"""Whether a place can really be read or written, from wherever this runs."""

from ..spec.jobs import new_id
from ..spec.locations import Source
from ..storage.store import Store
from ..table.sources.listing import data_files
from ..table.versions.pinning import pinned


def try_reading(store: Store, source: Source) -> None:
    source = pinned(source, lambda _: store)
    store.read_range(data_files(store, source)[0], 0, 1)


def try_writing(store: Store) -> None:
    path = f"checkpoints/.probe-{new_id()}"  # the one place in a model folder that a role must be able to delete from
    store.write(path, b"")
    try:
        store.read(path)
    finally:
        store.delete([path])
