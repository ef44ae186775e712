"""What a job's script works with."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..channel.events import warn
from ..cluster.packages import Packages
from ..cluster.session import Session
from ..storage.store import Store


@dataclass
class Context:
    session: Session
    stores: dict[str, Store]
    packages: Packages
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            warn(text)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 3)
