"""Making a process start sooner. Only the standard library is used, as nothing else may be there yet."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """For a block of imports. The garbage collector would take a quarter of their time, and find nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Blocker:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in ("pandas", "sklearn"):
            raise ModuleNotFoundError(f"{name} is not used in this process", name=name)


def block_optional_imports() -> None:
    """Make importing pandas and scikit-learn fail. XGBoost and pyarrow would load them, for seconds and 100 MB."""
    sys.meta_path.insert(0, _Blocker)
