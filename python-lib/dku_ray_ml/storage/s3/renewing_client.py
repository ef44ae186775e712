"""A boto3 client for a user's own calls, which outlives its credentials and applies the connection's encryption."""

from typing import Any

import boto3
import botocore.session
from botocore.credentials import CredentialProvider, Credentials, ReadOnlyCredentials

from ...spec.locations import Location
from ..credentials import Keyring
from .client import encryption_options, new_client
from .refusals import is_refusal


def renewing_client(location: Location, name: str, keyring: Keyring) -> Any:
    core = botocore.session.get_session()
    if keyring.get(name):
        core.get_component("credential_provider").insert_before("env", _Provider(_Current(name, keyring)))
    client = new_client(boto3.Session(botocore_session=core), location, attempts=8)

    def retry_when_renewed(response: Any, request_dict: dict[str, Any], **_: Any) -> int | None:
        if not (response and is_refusal(response[1])):
            return None
        context = request_dict["context"]
        context["refusals"] = context.get("refusals", 0) + 1
        return 0 if keyring.renew(name, context["refusals"]) else None

    def encrypt(params: dict[str, Any], **_: Any) -> None:
        if not params.keys() & {"ServerSideEncryption", "SSECustomerKey"}:
            params.update(encryption_options(location))

    client.meta.events.register("needs-retry.s3", retry_when_renewed)
    for operation in ("PutObject", "CopyObject", "CreateMultipartUpload"):
        client.meta.events.register(f"before-parameter-build.s3.{operation}", encrypt)
    return client


class _Current(Credentials):  # type: ignore[misc]
    """botocore asks for these each time it signs a request."""

    def __init__(self, name: str, keyring: Keyring) -> None:
        self._name, self._keyring = name, keyring
        super().__init__(*self.get_frozen_credentials()[:3])

    def get_frozen_credentials(self) -> Any:
        held = self._keyring.get(self._name)
        return held and ReadOnlyCredentials(held.access_key, held.secret_key, held.session_token or None)


class _Provider(CredentialProvider):  # type: ignore[misc]
    METHOD = "ray-ml"

    def __init__(self, credentials: _Current) -> None:
        self._credentials = credentials

    def load(self) -> _Current:
        return self._credentials
