"""The part of the preset that starts a cluster on Kubernetes for each run."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import field_validator

from .fields import Settings, section
from .requirements import holds_password

CONNECTION, KUBERNETES = section("Connection"), section("Kubernetes", when=("kubernetes", (True,)))
OLDEST_RAY = (2, 53)  # the first with tokens whose pods KubeRay probes without wget

_SECRET_NAME = re.compile(r"(?i)secret|token|passw|(access|api|private)_?key")


class KubernetesSettings(Settings):
    kubernetes: bool = CONNECTION(
        "Start Ray on Kubernetes", "A KubeRay cluster for each run, in place of a standing one.", False
    )
    kubeconfig: str = KUBERNETES(
        "Kubeconfig", "A path. Empty: that of the project's Kubernetes cluster, else the usual sources.", ""
    )
    kube_context: str = KUBERNETES("Context", "Empty: that of the project's cluster, else the current one.", "")
    kube_namespace: str = KUBERNETES("Namespace", "Where every object goes. Empty: the context's.", "")
    kube_head_image: str = KUBERNETES(
        "Head image", "With bash, Python 3.10 or later, and ray[default] 2.53 or later.", "rayproject/ray:2.61.0-py312"
    )
    kube_worker_image: str = KUBERNETES("Worker image", "With the head's Ray and Python. Empty: the head's image.", "")
    kube_service_account: str = KUBERNETES(
        "Service account", "Of Ray's pods. It needs no right in Kubernetes. Empty: the namespace's default.", ""
    )
    kube_workers: int = KUBERNETES("Worker pods", "How many each run starts.", 2, ge=1, le=2000)
    kube_worker_cpus: int = KUBERNETES("CPUs per pod", "Requested for each worker pod.", 4, ge=1)
    kube_worker_memory_gb: float = KUBERNETES(
        "Memory per pod (GB)", "A job may use 70% of it; the rest is for Ray.", 16, ge=1
    )
    kube_worker_gpus: int = KUBERNETES("GPUs per pod", "As nvidia.com/gpu.", 0, ge=0)
    kube_head_template: str = KUBERNETES(
        "Head pod template",
        "YAML, for tolerations, volumes or another size than 1 CPU and 6 GB.",
        "",
        widget="TEXTAREA",
    )
    kube_worker_template: str = KUBERNETES(
        "Worker pod template", "YAML, for tolerations, volumes or node selectors.", "", widget="TEXTAREA"
    )
    kube_start_seconds: float = KUBERNETES(
        "Start limit (s)", "How long pods may take to find nodes and pull their images.", 900, gt=0
    )
    kube_lifetime_hours: float = KUBERNETES(
        "Longest lifetime (h)", "Kubernetes then removes the cluster, whatever became of the run.", 24, gt=0, le=10_000
    )

    @field_validator("kubeconfig", "kube_context", "kube_namespace", "kube_service_account", "kube_worker_image")
    @classmethod
    def _one_line(cls, text: str) -> str:
        if "\n" in text.strip():
            raise ValueError("give a name or a path, on one line")
        return text.strip()

    @field_validator("kube_namespace")
    @classmethod
    def _dns_label(cls, name: str) -> str:
        if name and not re.fullmatch(r"[a-z\d]([a-z\d-]{0,61}[a-z\d])?", name, re.ASCII):
            raise ValueError("a namespace has lower-case letters, digits and dashes")
        return name

    @field_validator("kube_head_image")
    @classmethod
    def _with_tokens(cls, image: str) -> str:
        if not image.strip() or ray_release(image) < OLDEST_RAY:
            raise ValueError("name an image with Ray 2.53 or later")
        return image.strip()

    @field_validator("kube_head_template", "kube_worker_template")
    @classmethod
    def _safe_template(cls, text: str) -> str:
        for item in _mappings(pod_template(text)):
            if item.get("hostNetwork") or item.get("hostPort"):
                raise ValueError("hostNetwork and hostPort would open Ray outside the cluster; remove them")
            value = str(item.get("value") or "")
            is_named_so = _SECRET_NAME.search(str(item.get("name"))) and not re.fullmatch(
                r"/.*|\d{0,5}|(?i:true|false)", value
            )
            if is_named_so or holds_password(value):
                raise ValueError(
                    f"{item.get('name')} would stand in the manifest; take it from a Secret with valueFrom"
                )
        return text


def ray_release(image: str) -> tuple[int, int]:
    """As an official image's tag gives it. Of any other image, the least that can work is assumed."""
    found = re.search(r"rayproject/ray[\w-]*:(\d+)\.(\d+)", image)
    return (int(found[1]), int(found[2])) if found else OLDEST_RAY


def pod_template(text: str) -> dict[str, Any]:
    """`metadata` and `spec`, from YAML that has them, or from a bare pod spec."""
    if not text.strip():
        return {"metadata": {}, "spec": {}}
    import yaml

    try:
        given = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        # Neither shown nor chained: it quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"it is not YAML{f' at line {mark.line + 1}' if mark else ''}") from None
    if not isinstance(given, dict):
        raise ValueError("give a pod template: a mapping with spec, and perhaps metadata")
    loose = {key: value for key, value in given.items() if key not in ("apiVersion", "kind", "metadata", "spec")}
    metadata, spec = given.get("metadata") or {}, given.get("spec") or {}
    if not (isinstance(metadata, dict) and isinstance(spec, dict)) or (loose and spec):
        raise ValueError("give a pod template: a mapping with spec, perhaps metadata, and nothing else")
    spec = spec or loose
    for holder in (spec, *_listed(spec, "containers")):
        for key in ("containers", "ports", "env"):
            _listed(holder, key)
    return {"metadata": metadata, "spec": spec}


def _listed(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = holder.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"{key} must be a list of mappings, each starting with a dash")
    return items


def _mappings(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else []:
        yield from _mappings(branch)
