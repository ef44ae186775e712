"""Choosing the store for a location."""

from collections.abc import Mapping

from ..spec.locations import Location
from .credentials import Keyring
from .local import LocalStore
from .store import Store


def open_store(name: str, location: Location, keyring: Keyring) -> Store:
    """The store at `location`, which uses the credentials that `keyring` holds under `name`."""
    if not location.is_s3:
        return LocalStore(location.url)
    from .s3.store import S3Store  # boto3 is slow to import

    return S3Store(location, name, keyring)


def open_stores(locations: Mapping[str, Location], keyring: Keyring) -> dict[str, Store]:
    return {name: open_store(name, location, keyring) for name, location in locations.items()}
