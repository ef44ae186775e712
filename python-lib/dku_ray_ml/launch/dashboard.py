"""Ray's HTTP API. Ray's own client has no timeouts, and lets RAY_ADDRESS override the address it is given."""

import re
import tempfile
import weakref
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from ..errors import ClusterError, UnreachableError
from ..spec.cluster import Cluster
from ..storage.credentials import quieten_libraries, without_secrets

ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
JobState = Mapping[str, Any]  # as the Jobs API gives it


class Dashboard:
    def __init__(
        self, cluster: Cluster, timeout: float = 20, gateway: Callable[[requests.Session], None] | None = None
    ) -> None:
        """`gateway` prepares the session for Kubernetes' proxy."""
        quieten_libraries()
        self.address, self.timeout = cluster.address, timeout
        self.secrets = [cluster.token, *cluster.headers.values()]
        self._has_token, self._is_proxied = bool(cluster.token), bool(gateway)
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or ~/.netrc would replace the token
        self._is_loopback = bool(re.fullmatch(r"localhost|127\.[\d.]+|::1", urlsplit(self.address).hostname or ""))
        self._session.trust_env = not self._is_loopback
        self._session.headers.update(cluster.headers)
        if cluster.token:
            is_taken = gateway or "authorization" in self._session.headers
            self._session.headers["X-Ray-Authorization" if is_taken else "Authorization"] = f"Bearer {cluster.token}"
        if cluster.ca_certificate:
            authority = tempfile.NamedTemporaryFile("w", suffix=".pem")  # noqa: SIM115 (lives as long as the client)
            weakref.finalize(self, authority.close)
            print(cluster.ca_certificate, file=authority, flush=True)
            self._session.verify = authority.name
        if gateway:
            gateway(self._session)

    def version(self) -> str:
        reply = self.get("/api/version")
        if not isinstance(reply, dict) or "ray_version" not in reply:
            raise self._not_ray()
        return str(reply["ray_version"])

    def upload(self, name: str, content: bytes) -> None:
        if self._request("PUT", f"/api/packages/gcs/{name}", data=content) is None:
            raise self._not_ray()

    def submit(self, request: dict[str, Any]) -> None:
        if self._request("POST", "/api/jobs/", json=request) is None:
            raise self._not_ray()

    def job(self, name: str) -> JobState | None:
        """None if the cluster knows no such job."""
        reply: JobState | None = self.get(f"/api/jobs/{quote(name, safe='')}")
        return reply

    def log(self, name: str) -> str:
        return str((self.get(f"/api/jobs/{quote(name, safe='')}/logs") or {}).get("logs", ""))

    def stop(self, name: str) -> None:
        self._request("POST", f"/api/jobs/{quote(name, safe='')}/stop")

    def delete(self, name: str) -> None:
        """The record of a job that has ended."""
        self._request("DELETE", f"/api/jobs/{quote(name, safe='')}")

    def get(self, path: str, **query: str | int) -> Any:
        """The JSON at `path`; None for a 404."""
        response = self._request("GET", path, params=query)
        try:
            return None if response is None else response.json()
        except ValueError as error:
            raise self._not_ray() from error

    def _request(self, method: str, path: str, **options: Any) -> requests.Response | None:
        where = f"The Ray dashboard at {self.address}"
        try:
            response = self._session.request(
                method,
                self.address + path,
                timeout=(min(self.timeout, 5), self.timeout),
                verify=self._session.verify,  # or REQUESTS_CA_BUNDLE would come first
                allow_redirects=False,
                **options,
            )
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise UnreachableError(
                    f"{where} does not speak TLS, or broke off.", "Check whether its address should start with http://."
                ) from None  # here and below: the library's error holds the request, with its token
            raise ClusterError(
                f"{where} has a certificate that is not trusted, or is for another name.",
                "Put its authority's PEM text in the preset's CA certificate.",
            ) from None
        except requests.RequestException as error:
            cause = "does not answer in time" if isinstance(error, requests.Timeout) else "cannot be reached"
            hint = " In a container, a loopback address is the container's own." if self._is_loopback else ""
            raise UnreachableError(
                f"{where} {cause}.", f"Check that the cluster is up, the address, and the network path to it.{hint}"
            ) from None
        status = response.status_code
        if status in (401, 403):
            raise self._refusal(where, status)
        if 300 <= status < 400:
            raise ClusterError(
                f"{where} redirects ({status}), perhaps to a login page.",
                "Give the final address, and the headers that its gateway needs.",
            )
        if status >= 400 and status != 404:
            last_line = without_secrets(response.text, self.secrets).strip().rpartition("\n")[2][:300]
            kind = UnreachableError if status >= 500 or status in (408, 429) else ClusterError
            raise kind(f"{where} answered {status}: {last_line}.", "Check the head node, and any gateway before it.")
        return None if status == 404 else response

    def _refusal(self, where: str, status: int) -> ClusterError:
        fault = "refused the token" if self._has_token else "needs a token"
        remedy = "Put the cluster's token in the preset, or in RAY_AUTH_TOKEN for the command."
        if self._is_proxied:
            fault = "refused us"
            remedy = "Check that the kubeconfig's credentials are still valid, and their right to services/proxy."
        elif status == 401 and self._has_token:
            remedy = (
                "If the cluster has authentication off, clear the token; behind a gateway, check the extra headers."
            )
        return ClusterError(f"{where} {fault} ({status}).", remedy)

    def _not_ray(self) -> ClusterError:
        return ClusterError(
            f"{self.address} answers, but not as a Ray dashboard.", "Give the dashboard's URL, usually on port 8265."
        )
