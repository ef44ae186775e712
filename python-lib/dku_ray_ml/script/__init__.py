"""What a script that the `ray-ml-script` recipe runs can call, in its driver and in its tasks.

`inputs` and `outputs` map the name of each dataset and folder of the recipe to a `Place`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .places import Place

    inputs: dict[str, Place]
    outputs: dict[str, Place]

__all__ = ["Place", "inputs", "outputs"]


def __getattr__(name: str) -> Any:
    # Lazy, so that a script can be imported outside a job, and the launcher loads nothing that it may not need.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import places

    return places.Place if name == "Place" else places.places(is_output=name == "outputs")
