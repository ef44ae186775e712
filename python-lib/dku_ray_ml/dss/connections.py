"""An S3 connection's endpoint, encryption and credentials."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import dataiku

from ..errors import DssError, RayMlError, SettingsError
from ..spec.locations import Location, normal_url
from ..storage.credentials import Credentials
from ..storage.s3.ambient import ambient_credentials
from .calls import ask

_ENCRYPTION: dict[str, Literal["", "AES256", "aws:kms"]] = {"NONE": "", "SSE_S3": "AES256", "SSE_KMS": "aws:kms"}


class Connection:
    def __init__(self, name: str) -> None:
        self._name = name

    def location(self, url: str, needs_credentials: bool = False) -> Location:
        params = _params(info := self._info())
        if needs_credentials:
            self._credentials_in(info)
        mode, given = params.get("encryptionMode") or "NONE", (params.get("regionOrEndpoint") or "").strip()
        if mode not in _ENCRYPTION:
            raise SettingsError(
                f"Connection '{self._name}' has the encryption mode {mode}, which is not supported. Use SSE-S3, "
                "SSE-KMS or none."
            )
        is_region = bool(re.fullmatch(r"([a-z]+(-[a-z]+)+-\d+)?", given))
        in_endpoint = re.search(r"[.-]([a-z]{2}(-[a-z]+)+-\d)\.", given)
        return Location(
            url=normal_url(url),
            endpoint="" if is_region else given if "://" in given else f"https://{given}",
            region=given if is_region else in_endpoint[1] if in_endpoint else "",
            path_style=bool(params.get("usePathMode")),
            host_style=params.get("usePathMode") is False and not is_region,
            encryption=_ENCRYPTION[mode],
            kms_key_id=params.get("encryptionKeyId") or "" if mode == "SSE_KMS" else "",
        )

    def credentials(self) -> Credentials:
        """Fresh ones at each call, where the connection assumes a role."""
        return self._credentials_in(self._info())

    def _credentials_in(self, info: Mapping[str, Any]) -> Credentials:
        params, resolved = _params(info), info.get("resolvedAWSCredential") or {}
        mode = params.get("credentialsMode")
        for keys in (resolved, params if mode == "KEYPAIR" else {}):
            if keys.get("accessKey") and keys.get("secretKey"):
                return Credentials(keys["accessKey"], keys["secretKey"], keys.get("sessionToken") or "")
        if mode == "ENVIRONMENT":
            try:
                return ambient_credentials()
            except RayMlError as error:
                raise self._unreadable(
                    f"It uses the DSS host's identity, which a recipe in a container lacks. {error}"
                ) from error
        raise self._unreadable("DSS gave no credentials.")

    def _info(self) -> Any:
        try:
            return ask(
                "give them",
                lambda: dataiku.api_client().get_connection(self._name).get_info(dataiku.default_project_key()),
                60,
            )
        except DssError as error:
            raise self._unreadable(str(error)) from error

    def _unreadable(self, cause: str) -> DssError:
        return DssError(
            f"The details of connection '{self._name}' cannot be read. {cause}",
            "Ask an administrator to add your group to 'Details readable by' in the connection's security settings.",
        )


def _params(info: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**(info.get("params") or {}), **(info.get("resolvedParams") or {})}
