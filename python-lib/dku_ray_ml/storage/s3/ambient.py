"""S3 settings and credentials from boto3's usual sources."""

import os

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ...errors import StorageError
from ...spec.locations import Location
from ..credentials import Credentials
from .client import new_session

_BOUNDED = Config(connect_timeout=5, read_timeout=20, retries={"total_max_attempts": 3})


def ambient_location(url: str) -> Location:
    """`url` with this machine's endpoint and region, which the cluster cannot know."""
    try:
        session = new_session()
        # Made-up keys: only the client's settings are wanted, not a search for credentials.
        meta = session.client("s3", aws_access_key_id="-", aws_secret_access_key="-").meta
    except (BotoCoreError, ValueError) as error:
        raise StorageError(f"The AWS configuration cannot be used: {error}. Correct it.") from error
    is_default = meta.endpoint_url.startswith("https://s3.") and meta.endpoint_url.endswith(".amazonaws.com")
    style = (getattr(meta.config, "s3", None) or {}).get("addressing_style")
    return Location(
        url=url,
        endpoint="" if is_default else meta.endpoint_url,
        region=session.region_name or os.environ.get("AWS_REGION", ""),
        path_style=style == "path",
        host_style=style == "virtual",
    )


def ambient_credentials(role_arn: str = "") -> Credentials:
    """This machine's credentials, or those of a role that it assumes."""
    try:
        session = new_session()
        found = session.get_credentials()
        if found is None:
            raise StorageError(
                "No AWS credentials were found on this machine. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or use the nodes' own role (credentials: cluster)."
            )
        if not role_arn:
            frozen = found.get_frozen_credentials()
            return Credentials(frozen.access_key or "", frozen.secret_key or "", frozen.token or "")
        sts = session.client("sts", region_name=session.region_name or "us-east-1", config=_BOUNDED)
        role = sts.assume_role(RoleArn=role_arn, RoleSessionName="ray-ml")["Credentials"]
    except (BotoCoreError, ClientError) as error:
        what = f"The role {role_arn} cannot be assumed" if role_arn else "AWS credentials cannot be read"
        # Not chained: the error holds the signed request.
        raise StorageError(f"{what}: {error}. Check this machine's AWS identity and its rights.") from None
    return Credentials(role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"])
