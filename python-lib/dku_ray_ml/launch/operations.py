"""Looking at, and stopping, the jobs of a preset: on its standing cluster, or on those that it starts."""

from ..spec.cluster import Cluster
from ..spec.jobs import Owner
from ..spec.operations import StatusSettings
from .dashboard import Dashboard
from .status import Status, look
from .stopping import stop_job


def status_of(cluster: Cluster, settings: StatusSettings, viewer: Owner | None) -> Status:
    if not cluster.kubernetes:
        return look(Dashboard(cluster), settings, viewer)
    from .kube.overview import look_at_namespace

    return look_at_namespace(cluster, settings, viewer)


def stop(cluster: Cluster, name: str, viewer: Owner | None) -> str:
    if not cluster.kubernetes:
        return stop_job(Dashboard(cluster), name, viewer)
    from .kube.overview import stop_in_namespace

    return stop_in_namespace(cluster, name, viewer)
