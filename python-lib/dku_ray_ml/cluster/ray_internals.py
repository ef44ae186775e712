"""The only use of Ray functions that are not public. The tests run them on the oldest and newest Ray supported."""

from ray._private import state
from ray.experimental import internal_kv

from ..channel.sealing import message_name


def take_message(job: str, number: int) -> bytes | None:
    """The Jobs API cannot message a job, but what it uploads as a package lands in this store."""
    key = f"gcs://{message_name(job, number)}".encode()
    message: bytes | None = internal_kv._internal_kv_get(key)
    if message is not None:
        internal_kv._internal_kv_del(key)
    return message


def free_by_node() -> dict[str, dict[str, float]]:
    return dict(state.available_resources_per_node())
