"""What a job gathers for its run as it goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..channel.events import warn
from ..errors import without_rare_examples
from ..storage.store import Store


@dataclass
class Context:
    stores: dict[str, Store]
    started: float
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    _is_aside: bool = False

    def warn(self, *texts: str) -> None:
        """Each once. An empty one is no warning."""
        for text in texts:
            if text and (stored := without_rare_examples(text)) not in self.warnings and not self._is_aside:
                self.warnings.append(stored)
                warn(text)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 3)

    @contextmanager
    def aside(self, name: str) -> Iterator[None]:
        """One phase for the fits of models that are not stored. Their own phases and warnings are not the run's."""
        with self.phase(name):
            kept, self.seconds, self._is_aside = (self.seconds, self._is_aside), {}, True
            try:
                yield
            finally:
                self.seconds, self._is_aside = kept

    def timings(self) -> dict[str, float]:
        return self.seconds | {"total": round(time.monotonic() - self.started, 3)}
