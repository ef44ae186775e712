"""What S3's 403s mean, as only some are about the credentials."""

from collections.abc import Mapping
from typing import Any

_EXPIRED = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidTokenId", "400"}
_REMEDIES = {
    "InvalidObjectState": "The file is archived. Restore it, or move it to a storage class that can be read at once.",
    "RequestTimeTooSkewed": "This machine's clock is wrong. Set it right, on DSS and on every node.",
}


def is_refusal(reply: Mapping[str, Any]) -> bool:
    """Whether new credentials might get another answer."""
    status, code = reply.get("ResponseMetadata", {}).get("HTTPStatusCode"), reply.get("Error", {}).get("Code")
    return (status == 403 and code not in _REMEDIES) or code in _EXPIRED


def remedy_for(reply: Mapping[str, Any]) -> str:
    error = reply.get("Error", {})
    if "kms:" in (error.get("Message") or ""):
        return "Allow the role kms:Decrypt and kms:GenerateDataKey on that key, also in the key's own policy."
    if is_refusal(reply):
        return "Check that they are valid, that their IAM policy allows it, and that the bucket is not requester-pays."
    return _REMEDIES.get(error.get("Code"), "Check the connection's settings.")
