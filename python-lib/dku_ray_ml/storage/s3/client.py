"""A boto3 client for a location, on AWS or on a server that only resembles it."""

from functools import cache
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.utils import calculate_md5

from ...spec.locations import Location


def new_session(**keys: str | None) -> Any:
    """All sessions share one loader, which then parses botocore's description of S3 only once."""
    core = botocore.session.get_session()
    core.register_component("data_loader", _loader())
    return boto3.Session(botocore_session=core, **keys)


@cache
def _loader() -> Any:
    return botocore.session.get_session().get_component("data_loader")


def new_client(session: Any, location: Location, attempts: int) -> Any:
    config = Config(
        connect_timeout=5,
        read_timeout=30,
        retries={"total_max_attempts": attempts},
        max_pool_connections=32,
        # With an endpoint, "auto" is the path style.
        s3={"addressing_style": "path" if location.path_style else "virtual" if location.host_style else "auto"},
        # Many S3-compatible servers reject boto3's default checksum trailers.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    client = session.client(
        "s3", endpoint_url=location.endpoint or None, region_name=location.region or None, config=config
    )
    for operation in ("PutObject", "UploadPart"):
        client.meta.events.register(f"before-call.s3.{operation}", _add_md5)
    return client


def encryption_options(location: Location) -> dict[str, str]:
    options = {"ServerSideEncryption": location.encryption, "SSEKMSKeyId": location.kms_key_id}
    return {name: value for name, value in options.items() if value}


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    """A bucket with Object Lock takes nothing without a checksum, and this one needs no trailer."""
    body = params["body"]
    if "Content-MD5" not in params["headers"] and (isinstance(body, bytes | bytearray) or hasattr(body, "seek")):
        params["headers"]["Content-MD5"] = calculate_md5(body)
