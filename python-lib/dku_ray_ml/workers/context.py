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
    _is_in_phase: bool = False

    def warn(self, *texts: str) -> None:
        """Each once. An empty one is no warning."""
        for text in texts:
            if text and (stored := without_rare_examples(text)) not in self.warnings:
                self.warnings.append(stored)
                warn(text)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Adds its time to `seconds`. A phase within another, such as boosting in a fold, counts as the outer one."""
        started, is_inner = time.monotonic(), self._is_in_phase
        self._is_in_phase = True
        try:
            yield
        finally:
            self._is_in_phase = is_inner
        if not is_inner:
            self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 3)

    def timings(self) -> dict[str, float]:
        return self.seconds | {"total": round(time.monotonic() - self.started, 3)}
