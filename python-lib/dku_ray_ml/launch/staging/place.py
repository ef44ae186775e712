"""A place that the cluster reaches, for what one job needs from places that it does not. Nothing stays there."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...checks.access import try_writing
from ...errors import RayMlError
from ...spec.jobs import ID_PATTERN, new_id
from ...spec.locations import Location
from ...storage.backends import open_store
from ...storage.credentials import FetchingKeyring, Provider
from ...storage.lease import Lease
from ...storage.store import Folder, Store
from ..submission import signals_as_interrupts

logger = logging.getLogger("dku_ray_ml")
_FOLDER = "checkpoints/staging"  # a role must be able to delete there in any case
_LEASE = ".lease"  # written first and deleted last, so files with none are nobody's
_STAGED = re.compile(rf"{_FOLDER}/({ID_PATTERN})/.+")


class Staging:
    def __init__(self, root: Location, provider: Provider | None) -> None:
        """Raises unless it can be written to."""
        self._root, self._id, self.provider = root, new_id(), provider
        self._keyring = FetchingKeyring({"staging": provider} if provider else {})
        self._store = open_store("staging", root, self._keyring)
        self.kept = ""  # the name of a location whose files could be saved nowhere else
        try_writing(self._store)

    def location(self, name: str) -> Location:
        return self._root.model_copy(update={"url": f"{self._root.url}/{_FOLDER}/{self._id}/{name}"})

    def store_at(self, name: str) -> Store:
        return open_store("staging", self.location(name), self._keyring)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Also clears up after submitters that were killed."""
        lease = Lease(self._store, f"{_FOLDER}/{self._id}/{_LEASE}")
        with signals_as_interrupts():
            try:
                lease.write()
                with lease.renewed():
                    sweep(self._store)
                    yield
            finally:
                _remove(self._store, self._id, self.kept)


def sweep(folder: Folder) -> None:
    """Remove what was staged by submitters that are gone. Others may be at work beside this one."""
    with suppress(RayMlError):
        for id in sorted({found[1] for path in folder.paths(_FOLDER) if (found := _STAGED.fullmatch(path))}):
            if not Lease(folder, f"{_FOLDER}/{id}/{_LEASE}").is_alive():
                logger.info("Removing the rows that an earlier run left in %s", folder.url(f"{_FOLDER}/{id}"))
                _remove(folder, id)


def _remove(folder: Folder, id: str, kept: str = "") -> None:
    lease, spared = f"{_FOLDER}/{id}/{_LEASE}", f"{_FOLDER}/{id}/{kept}/"
    try:
        folder.delete(
            [path for path in folder.paths(f"{_FOLDER}/{id}") if path != lease and not path.startswith(spared)]
        )
        folder.delete([lease])
    except RayMlError as error:
        logger.warning("Staged rows were left behind, for the next run to remove. %s", error)
