"""The kinds of storage, by URL scheme."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..spec.locations import Location
from .credentials import Keyring
from .local import LocalStore
from .store import Store


@dataclass(frozen=True)
class Backend:
    is_shared: bool  # every node reaches it, with credentials
    open: Callable[[Location, str, Keyring], Store]  # with the credentials that the keyring holds under that name


def _open_s3(location: Location, name: str, keyring: Keyring) -> Store:
    from .s3.store import S3Store  # boto3 is slow to import

    return S3Store(location, name, keyring)


_BACKENDS = {"s3": Backend(True, _open_s3), "": Backend(False, lambda location, *_: LocalStore(location.url))}


def is_shared(location: Location) -> bool:
    return _BACKENDS[location.scheme].is_shared


def open_store(name: str, location: Location, keyring: Keyring) -> Store:
    return _BACKENDS[location.scheme].open(location, name, keyring)


def open_stores(locations: Mapping[str, Location], keyring: Keyring) -> dict[str, Store]:
    return {name: open_store(name, location, keyring) for name, location in locations.items()}
