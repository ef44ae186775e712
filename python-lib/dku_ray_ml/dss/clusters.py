"""The Kubernetes cluster that DSS gives a project."""

import re
from typing import Any

import dataiku

from ..errors import DssError
from ..spec.cluster import Cluster
from .calls import ask, optional

_SECONDS = 20


def with_project_kubeconfig(cluster: Cluster) -> Cluster:
    """Unchanged if the preset names a kubeconfig, or the project has no cluster."""
    if not cluster.kubernetes or cluster.kubeconfig:
        return cluster
    client = dataiku.api_client()
    try:
        if not (chosen := _cluster_id(client)):
            return cluster
        raw = ask(f"describe cluster '{chosen}'", lambda: client.get_cluster(chosen).get_settings().get_raw(), _SECONDS)
    except DssError as error:  # the usual sources could lead to another cluster than the project's
        raise DssError(f"{error} Have an administrator set the preset's {cluster.title('kubeconfig')}.") from error
    given = (raw.get("containerSettings") or {}).get("executionConfigsGenericOverrides") or {}
    context = cluster.kube_context or given.get("kubeCtlContext") or ""
    return cluster.model_copy(update={"kubeconfig": given.get("kubeConfigPath") or "", "kube_context": context})


def _cluster_id(client: Any) -> str:
    project = client.get_project(dataiku.default_project_key())
    settings = ask("give the project's settings", lambda: project.get_settings().get_raw(), _SECONDS)
    choice = (settings.get("settings") or {}).get("k8sCluster") or {}
    if (mode := choice.get("clusterMode", "INHERIT")) == "INHERIT":  # only an administrator may read this default
        return optional(lambda: client.get_general_settings().get_raw().get("defaultK8sClusterId"))
    chosen = str(choice.get("clusterId") or "") if mode == "EXPLICIT_CLUSTER" else ""
    if "${" in chosen:
        variables = ask("give the variables", dataiku.get_custom_variables)
        chosen = re.sub(r"\$\{(.*?)\}", lambda found: str(variables.get(found[1], found[0])), chosen)
    return str(choice.get("defaultClusterId") or chosen) if "${" in chosen else chosen
