"""S3 credentials, and the two ways in which a process comes by new ones."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Credentials:
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    session_token: str = field(default="", repr=False)

    @property
    def secrets(self) -> set[str]:
        return {self.secret_key, self.session_token}


Provider = Callable[[], Credentials]


class Keyring(Protocol):
    patience_seconds: float
    """How long a store goes on retrying a server that throttles or drops connections."""

    def get(self, name: str) -> Credentials | None:
        """None stands for the machine's own identity."""

    def renew(self, name: str, attempt: int) -> bool:
        """After S3's `attempt`-th refusal in a row: get new credentials, and say whether to try again."""


class FetchingKeyring:
    """The submitter's: it asks DSS or STS."""

    patience_seconds = 8.0

    def __init__(self, providers: Mapping[str, Provider]) -> None:
        quieten_libraries()
        self._providers = providers
        self._held: dict[str, Credentials] = {}
        self.secrets: set[str] = set()

    def get(self, name: str) -> Credentials | None:
        if name in self._providers and name not in self._held:
            self._fetch(name)
        return self._held.get(name)

    def renew(self, name: str, attempt: int) -> bool:
        if attempt > 1 or name not in self._providers:
            return False
        self._fetch(name)
        return True

    def current(self) -> dict[str, Credentials]:
        return {name: held for name in self._providers if (held := self.get(name))}

    def renew_all(self) -> None:
        for name in self._providers:
            self._fetch(name)

    def _fetch(self, name: str) -> None:
        held = self._held[name] = self._providers[name]()
        self.secrets = self.secrets | held.secrets


class DeliveredKeyring:
    """A job's: credentials arrive in messages, and a refused store waits for the next edition."""

    patience_seconds = 180.0
    _TRIES = 5

    def __init__(self, wait_seconds: float) -> None:
        self._wait_seconds = wait_seconds
        self._arrival = threading.Condition()
        self.held: dict[str, Credentials] = {}
        self.edition = 0
        self.waiting = 0
        self.secrets: set[str] = set()

    def deliver(self, credentials: Mapping[str, Credentials], edition: int) -> None:
        with self._arrival:
            if edition > self.edition:
                self.secrets = self.secrets.union(*(held.secrets for held in credentials.values()))
                self.held, self.edition = dict(credentials), edition
                self._arrival.notify_all()

    def hurry(self) -> None:
        """The job is ending, and Ray will soon kill it."""
        self.patience_seconds = self._wait_seconds = 4.0

    def get(self, name: str) -> Credentials | None:
        return self.held.get(name)

    def renew(self, name: str, attempt: int) -> bool:
        if name not in self.held or attempt > self._TRIES:
            return False
        time.sleep(2 ** (attempt - 1) - 1)  # DSS may hand out a cached session for a moment longer
        with self._arrival:
            refused = self.edition
            self.waiting += 1
            try:
                return self._arrival.wait_for(lambda: self.edition > refused, self._wait_seconds)
            finally:
                self.waiting -= 1


def quieten_libraries() -> None:
    """DSS logs at DEBUG, where these print tokens."""
    for library in ("botocore", "boto3", "kubernetes", "urllib3"):
        logging.getLogger(library).setLevel(logging.WARNING)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= 8:
            text = text.replace(secret, "***")
    return text
