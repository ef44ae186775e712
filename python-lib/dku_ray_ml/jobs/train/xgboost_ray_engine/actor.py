"""The actor that runs in the pinned environment. It imports nothing else of ours, and the library only once there."""

from typing import Any


class XgboostRayActor:
    def __init__(self) -> None:
        from . import fit

        self._module = fit

    def fit(self, *arguments: Any) -> Any:
        return self._module.fit(*arguments)

    def news(self) -> dict[str, int]:
        return dict(self._module.NEWS)
