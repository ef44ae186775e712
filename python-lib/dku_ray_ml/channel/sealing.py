"""Credentials in libsodium sealed boxes, which only the holder of a key made in memory can open."""

import json
from collections.abc import Mapping
from dataclasses import astuple

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from ..storage.credentials import Credentials, DeliveredKeyring


def message_name(job: str, number: int) -> str:
    """The package name under which a job's message of that number travels."""
    return f"_ray_pkg_{job}-{number}.zip"


def seal(public_key: str, credentials: Mapping[str, Credentials], edition: int) -> bytes:
    """`edition` rises with each renewal; a message that repeats one only shows that its sender is alive."""
    plain = json.dumps([edition, {name: astuple(held) for name, held in credentials.items()}])
    return bytes(SealedBox(PublicKey(bytes.fromhex(public_key))).encrypt(plain.encode()))


class Recipient:
    """A key pair, and the keyring that messages sealed for it fill."""

    def __init__(self, wait_seconds: float) -> None:
        self._key = PrivateKey.generate()
        self.public_key = bytes(self._key.public_key).hex()
        self.keyring = DeliveredKeyring(wait_seconds)

    def receive(self, message: bytes) -> bool:
        """Take in a message; False if it was not sealed for this key."""
        try:
            edition, credentials = json.loads(SealedBox(self._key).decrypt(message))
        except CryptoError:
            return False
        self.keyring.deliver({name: Credentials(*fields) for name, fields in credentials.items()}, edition)
        return True
