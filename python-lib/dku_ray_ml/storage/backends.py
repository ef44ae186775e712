"""The kinds of storage, by URL scheme."""

from collections.abc import Mapping

from ..spec.locations import Location
from .credentials import Keyring
from .local import LocalStore
from .store import Store


def is_shared(location: Location) -> bool:
    """Whether every node reaches it, given credentials."""
    return location.scheme == "s3"


def open_store(name: str, location: Location, keyring: Keyring) -> Store:
    """With the credentials that the keyring holds under that name."""
    if not is_shared(location):
        return LocalStore(location.url)
    from .s3.store import S3Store  # boto3 is slow to import

    return S3Store(location, name, keyring)


def open_stores(locations: Mapping[str, Location], keyring: Keyring) -> dict[str, Store]:
    return {name: open_store(name, location, keyring) for name, location in locations.items()}
