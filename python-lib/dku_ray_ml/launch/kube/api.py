"""One namespace, through the official client, with deadlines and with errors that name their remedy."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import requests
import urllib3

from ...errors import ClusterError, SettingsError, UnreachableError
from ...spec.kubernetes import KubernetesSettings
from ...storage.credentials import quieten_libraries
from ..deadline import in_background

try:
    import kubernetes
except ImportError as error:
    raise SettingsError(
        "Starting Ray on Kubernetes needs the package kubernetes. Install it, as with pip install '.[kubernetes]'."
    ) from error

Json = dict[str, Any]

# The Role in docs/kubernetes.md.
RIGHTS = {
    "rayjobs.ray.io": ("create", "get", "list", "patch", "delete"),
    "rayclusters.ray.io": ("get", "delete"),
    "secrets": ("create", "get"),
    "pods": ("list",),
    "events": ("list",),
    "services/proxy": ("get", "create", "update"),
}
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ASK_FOR_ROLE = "Have an administrator bind the Role that the plugin's Kubernetes page gives."


def quantity(amount: object) -> float:
    """Such as 500m."""
    return float(kubernetes.utils.parse_quantity(amount))


class Namespace:
    def __init__(self, settings: KubernetesSettings, timeout: float = 15) -> None:
        quieten_libraries()
        self._configuration, usual = _configuration(settings)
        self.name, self.server, self.timeout = settings.kube_namespace or usual, self._configuration.host, timeout
        self._client = kubernetes.client.ApiClient(self._configuration)
        self._core = kubernetes.client.CoreV1Api(self._client)
        self._custom = kubernetes.client.CustomObjectsApi(self._client)

    def check_rights(self) -> None:
        review = kubernetes.client.AuthorizationV1Api(self._client).create_self_subject_access_review

        def is_allowed(verb: str, what: str) -> bool:
            (resource, _, group), subresource = what.partition("/")[0].partition("."), what.partition("/")[2]
            asked = {
                "namespace": self.name,
                "verb": verb,
                "group": group,
                "resource": resource,
                "subresource": subresource,
            }
            return bool(self._call(review, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])

        answers = {
            f"{verb} {what}": in_background(partial(is_allowed, verb, what)) for what in RIGHTS for verb in RIGHTS[what]
        }
        if denied := [right for right, answer in answers.items() if not answer.result()]:
            raise ClusterError(
                f"Kubernetes does not let us {', '.join(denied)} in namespace {self.name}.", _ASK_FOR_ROLE
            )

    def create_job(self, manifest: Json, is_trial: bool = False) -> None:
        options = {"field_validation": "Strict"} | ({"dry_run": "All"} if is_trial else {})
        self._ray("create", "rayjobs", manifest, **options)

    def jobs(self, labels: Mapping[str, str]) -> list[Json]:
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        return list(self._ray("list", "rayjobs", label_selector=selector)["items"])

    def get(self, plural: str, name: str) -> Json:
        """Empty if there is none."""
        return self._ray("get", plural, name)

    def patch_job(self, name: str, change: Json) -> None:
        self._ray("patch", "rayjobs", name, change, field_validation="Strict")

    def delete(self, plural: str, name: str) -> None:
        self._ray("delete", plural, name, propagation_policy="Background")

    def create_secret(self, manifest: Json) -> None:
        self._call(self._core.create_namespaced_secret, self.name, manifest, field_validation="Strict")

    def secret(self, name: str) -> Json:
        return self._call(self._core.read_namespaced_secret, name, self.name)

    def pods(self, cluster: str) -> list[Json]:
        return list(
            self._call(self._core.list_namespaced_pod, self.name, label_selector=f"ray.io/cluster={cluster}")["items"]
        )

    def warnings(self, name: str) -> list[str]:
        """The messages of the warning events on the objects of that name."""
        selector = f"involvedObject.name={name},type=Warning"
        events = self._call(self._core.list_namespaced_event, self.name, field_selector=selector)["items"]
        return [event.get("message", "") for event in events]

    def proxy_url(self, service: str) -> str:
        return f"{self.server.rstrip('/')}/api/v1/namespaces/{self.name}/services/{service}:dashboard/proxy"

    def admit(self, session: requests.Session) -> None:
        """Give `session` our identity. The client's own proxy calls can send no body."""
        settings = self._configuration

        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            for header in settings.auth_settings().values():  # which renews a token that a plugin issued
                request.headers[header["key"]] = header["value"]
            return request

        session.auth, session.trust_env = sign, False
        session.verify = settings.verify_ssl and (settings.ssl_ca_cert or True)
        session.cert = (settings.cert_file, settings.key_file) if settings.cert_file else None
        if settings.proxy and not requests.utils.should_bypass_proxies(self.server, settings.no_proxy or ""):
            session.proxies = dict.fromkeys(("http", "https"), settings.proxy)
        if name := settings.tls_server_name:
            adapter = requests.adapters.HTTPAdapter()
            adapter.poolmanager.connection_pool_kw["server_hostname"] = name
            session.mount("https://", adapter)

    def _ray(self, verb: str, plural: str, *arguments: Any, **options: Any) -> Json:
        method = getattr(self._custom, f"{verb}_namespaced_custom_object")
        return self._call(method, "ray.io", "v1", self.name, plural, *arguments, **options)

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Json:
        where = f"The Kubernetes API server at {self.server}"
        try:
            reply = method(
                *arguments, **options, _preload_content=False, _request_timeout=(min(self.timeout, 5), self.timeout)
            )
            status, body = reply.status, reply.data
        except kubernetes.client.ApiException as error:
            status, body = error.status, error.body or error.reason
        except (urllib3.exceptions.HTTPError, OSError) as error:
            status, body = 0, str(error)
        if not status and "CERTIFICATE_VERIFY_FAILED" in str(body):
            raise ClusterError(f"{where} has a certificate that is not trusted.", "Check the kubeconfig's authority.")
        if not status or status >= 500 or status == 429:
            fault = f"answered {status}" if status else "cannot be reached"
            raise UnreachableError(f"{where} {fault}.", "Check the kubeconfig, and the network path to it.")
        document: Json = {}
        with suppress(ValueError):
            document = dict(json.loads(body))
        if status < 300:
            return document
        if error_ := self._refusal(status, document, where):
            raise error_
        return {}

    def _refusal(self, status: int, reply: Json, where: str) -> Exception | None:
        """None for an object that is not there, or is there already: our names are unique, so it is ours."""
        message, details = str(reply.get("message"))[:600].rstrip("."), reply.get("details") or {}
        if status == 404 and details.get("kind") == "namespaces":
            return ClusterError(f"Kubernetes has no namespace {self.name}.", "Create it, or correct the preset.")
        if (status == 404 and details.get("name")) or reply.get("reason") == "AlreadyExists":
            return None
        if status == 404:
            return ClusterError(f"{where} does not know RayJobs: the CRD is missing.", "Install KubeRay 1.6 or later.")
        if status == 401:
            return ClusterError(f"{where} refused our credentials.", "Renew those of the kubeconfig.")
        if status == 403:
            remedy = "Raise the quota, or wait for other runs to end." if "quota" in message else _ASK_FOR_ROLE
            return ClusterError(f"Kubernetes refused: {message}.", remedy)
        if "preRunningDeadlineSeconds" in message or "authOptions" in message:
            return ClusterError(
                f"KubeRay's CRDs are too old ({message}).", "Upgrade KubeRay, CRDs included, to 1.6 or later."
            )
        return SettingsError(f"Kubernetes refused the cluster: {message}.", "Correct the preset's pod templates.")


def _configuration(settings: KubernetesSettings) -> tuple[Any, str]:
    """The client's settings, and the namespace that goes with them."""
    configuration, config = kubernetes.client.Configuration(), kubernetes.config
    configuration.retries, configuration.connection_pool_maxsize = False, 32
    paths = settings.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    is_there = any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep))
    if not is_there and not settings.kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ and _OWN_NAMESPACE.exists():
        config.load_incluster_config(configuration)
        return configuration, _OWN_NAMESPACE.read_text().strip()
    if not is_there:
        raise SettingsError(
            f"There is no kubeconfig at {paths}.",
            f"Set {settings.title('kubeconfig')} to a readable file. A recipe that runs in a container does not have "
            "the DSS host's files: run it on the host.",
        )
    try:
        config.load_kube_config(paths, settings.kube_context or None, configuration, persist_config=False)
        merged = config.kube_config.KubeConfigMerger(paths).config
        context = merged["contexts"].get_with_name(settings.kube_context or merged["current-context"])["context"]
        user = merged["users"].get_with_name(context["user"])["user"].value if "user" in context else {}
    except Exception as error:
        cause = error if isinstance(error, (config.ConfigException, OSError)) else "it is malformed"
        raise SettingsError(
            f"The kubeconfig {paths} cannot be used: {cause}.", f"Correct it, or {settings.title('kube_context')}."
        ) from None  # a parser's error may quote a key
    if "exec" in user and not (configuration.api_key or configuration.cert_file):  # the client would go on anonymously
        raise SettingsError(
            f"The kubeconfig's command {user['exec'].get('command')} gave no credentials.",
            "Check that it is on this user's PATH, and that it works. A container has neither the DSS host's tools nor "
            "its cloud identity.",
        )
    return configuration, context.safe_get("namespace") or "default"
