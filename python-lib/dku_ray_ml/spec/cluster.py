"""The `ray-cluster` preset: what an administrator decides."""

import re
import shlex
import ssl
from typing import Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from .fields import Settings, section
from .kubernetes import KubernetesSettings
from .requirements import holds_password

PACKAGES, CEILINGS = section("Packages and data access"), section("Ceilings for one job")
STANDING = section("Connection", when=("kubernetes", (False,)))


class Ceilings(Settings):
    """The part of the preset that a job is told."""

    max_cpus: int = CEILINGS(
        "CPUs", "Most CPUs for one job; an autoscaler may be asked for this many. 0: no ceiling.", 0, ge=0
    )
    max_gpus: int = CEILINGS("GPUs", "Most GPUs for one job. 0: no ceiling.", 0, ge=0)
    max_minutes: float = CEILINGS("Minutes", "A job is stopped after this long. 0: no ceiling.", 0, ge=0)
    max_worker_cpus: int = CEILINGS(
        "CPUs of the largest worker", "What one node can hold. 0: go by the nodes that are up.", 0, ge=0
    )
    max_worker_memory_gb: float = CEILINGS(
        "Memory of the largest worker (GB)",
        "The whole machine's or pod's, of which Ray offers jobs 70%. 0: go by the nodes that are up.",
        0,
        ge=0,
    )


class Cluster(Ceilings, KubernetesSettings):
    """How to reach a Ray cluster, and what jobs may do there. It holds secrets and is never sent."""

    leading_sections = ("Connection", "Kubernetes", "Packages and data access")

    address: str = STANDING("Dashboard address", "The Ray dashboard's URL, such as http://ray-head:8265.", "")
    token: str = STANDING(
        "Token", "The cluster's authentication token, if it has one.", "", widget="PASSWORD", is_flag=False, repr=False
    )
    ca_certificate: str = STANDING(
        "CA certificate", "PEM text of the private authority behind an https address.", "", widget="TEXTAREA"
    )
    headers: dict[str, str] = STANDING(
        "Extra headers", "Sent with every request, for a gateway in front of the dashboard.", {}, repr=False
    )
    environment: Literal["plugin", "cluster"] = PACKAGES(
        "Python packages",
        "Whether a job may add the packages that the nodes lack.",
        "plugin",
        choices=("Add what is missing, with pip", "Install nothing"),
    )
    pip_options: str = PACKAGES(
        "pip options", "Such as --index-url URL, or --no-index --find-links DIR. No passwords.", ""
    )
    credentials: Literal["connection", "cluster"] = PACKAGES(
        "S3 credentials",
        "Whose identity reads the data and writes the results.",
        "connection",
        choices=("The S3 connection's, sent sealed", "The nodes' own role"),
    )
    staging: str = PACKAGES(
        "Staging place",
        "s3://bucket/prefix, for rows that the cluster cannot reach, if the model folder cannot take them.",
        "",
        pattern=r"^(s3[an]?://[^/\s].*)?$",
    )
    staging_connection: str = PACKAGES(
        "Staging connection", "The S3 connection that writes there.", "", widget="CONNECTION", is_flag=False
    )
    allow_scripts: bool = PACKAGES(
        "Allow scripts",
        "Whether users may run their own code there. Of the ceilings, only the minutes bind a script.",
        True,
        is_flag=False,
    )

    @field_validator("address")
    @classmethod
    def _dashboard_url(cls, address: str) -> str:
        address = address.strip().rstrip("/")
        if not address:
            return address
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 6379 or address == "auto":
            raise ValueError("give the dashboard's http(s) URL (usually port 8265), not a ray:// or GCS address")
        if url.username or url.query:
            raise ValueError("it is logged, so put a user, password or key in the extra headers instead")
        return url.geturl()

    @field_validator("token")
    @classmethod
    def _header_safe_token(cls, token: str) -> str:
        if not re.fullmatch(r"[!-~]*", token.strip()):
            raise ValueError("it holds a space or a character outside ASCII; paste it again")
        return token.strip()

    @field_validator("headers")
    @classmethod
    def _well_formed_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        trimmed = {name.strip(): value.strip() for name, value in headers.items()}
        if not all(re.fullmatch(r"[\w-]+", k, re.ASCII) and re.fullmatch(r"[ -~]*", v) for k, v in trimmed.items()):
            raise ValueError("a name may hold letters, digits and dashes, and a value one line of ASCII")
        return trimmed

    @field_validator("ca_certificate")
    @classmethod
    def _pem(cls, text: str) -> str:
        try:
            if text.strip():
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
        except (ssl.SSLError, TypeError) as error:
            raise ValueError("paste PEM text that starts with -----BEGIN CERTIFICATE-----") from error
        return text.strip()

    @field_validator("pip_options", mode="before")
    @classmethod
    def _public_options(cls, options: object) -> str:
        text = " ".join(map(str, options)) if isinstance(options, list) else str(options)
        if holds_password(text):
            raise ValueError(
                "Ray shows these options on its dashboard, so keep the password in the nodes' "
                "pip.conf or .netrc, or write ${VARIABLE} for one that the nodes define"
            )
        if text.strip() and not shlex.split(text)[0].startswith("-"):
            raise ValueError("give options, such as --index-url URL")
        return text

    def conflicts(self) -> list[str]:
        if self.kubernetes:
            return [f"Give {self.title('address')} or {self.title('kubernetes')}, not both."] if self.address else []
        given = sorted(self.model_fields_set & KubernetesSettings.model_fields.keys() - {"kubernetes"})
        return [
            f"{self.title(name)} has no effect without {self.title('kubernetes')}. Set that too." for name in given[:1]
        ]

    @property
    def ceilings(self) -> Ceilings:
        return Ceilings(**{name: getattr(self, name) for name in Ceilings.model_fields})

    @property
    def pip_lines(self) -> list[str]:
        """`pip_options` as lines of a requirements file, which every Ray version accepts."""
        lines: list[str] = []
        for word in shlex.split(self.pip_options):
            lines.append(word if word.startswith("-") else f"{lines.pop()} {shlex.quote(word)}")
        return lines
