"""Waiting for a cluster to come up, or to grow."""

import time

from ..errors import ClusterError, JobError, Problems, SettingsError, UnreachableError
from ..spec.cluster import Cluster
from ..spec.jobs import Owner, ReserveJob
from ..spec.operations import WaitSettings
from ..spec.settings import RunSettings
from .dashboard import Dashboard
from .retries import retried
from .status import read_nodes, total_of
from .submission import logger, run_job


def wait_for_cluster(cluster: Cluster, settings: WaitSettings, owner: Owner) -> None:
    """Returns once the cluster has the resources. The request for them is a job, so it cannot outlive us."""
    wanted = {"CPU": settings.cpus, "GPU": settings.gpus}
    for name, ceiling in (("CPU", cluster.max_cpus), ("GPU", cluster.max_gpus)):
        if 0 < ceiling < wanted[name]:
            raise SettingsError(
                f"The step asks for {wanted[name]} {name}s, but the preset allows {ceiling}. Ask for fewer, or have "
                "an administrator raise it."
            )
    if cluster.kubernetes:
        _wait_for_kubernetes(cluster, settings)
        return
    deadline, told = time.monotonic() + settings.wait_seconds, ""
    dashboard = Dashboard(cluster, timeout=min(10, max(settings.wait_seconds, 2)))
    while True:
        try:
            dashboard.version()
            nodes = read_nodes(dashboard)
            short = [
                f"{total_of(name, nodes):g} of the {amount} {name}(s) asked for"
                for name, amount in wanted.items()
                if total_of(name, nodes) < amount
            ]
            if not short:
                logger.info(
                    "The cluster is ready, with %g CPU(s) and %g GPU(s)", total_of("CPU", nodes), total_of("GPU", nodes)
                )
                return
            missing = f"It has {' and '.join(short)}. Check the autoscaler's limits, or ask for less."
        except UnreachableError as error:
            short, missing = [], str(error)
        if (left := deadline - time.monotonic()) <= 0:
            raise ClusterError(f"The cluster was not ready within {settings.wait_seconds:g} s. {missing}")
        if missing != told:
            logger.info("Waiting for the cluster. %s", told := missing)
        if short:
            limits = RunSettings(timeout_minutes=left / 60, orphan_seconds=min(max(left, 2), 60))
            try:
                run_job(
                    ReserveJob(owner=owner, settings=limits, cpus=settings.cpus, gpus=settings.gpus),
                    cluster,
                    {},
                    Problems(),
                )
            except (JobError, UnreachableError) as error:
                if time.monotonic() < deadline:
                    logger.warning("The request for resources ended early. %s", error)
        time.sleep(min(1, max(deadline - time.monotonic(), 0)))


def _wait_for_kubernetes(cluster: Cluster, settings: WaitSettings) -> None:
    """Each run starts its own cluster, so there is only the API server to wait for."""
    from .kube.api import Namespace
    from .kube.manifest import labels_of, pod_size

    cpus, gpus = (cluster.kube_workers * amount for amount in pod_size(cluster)[:2])
    if cpus < settings.cpus or gpus < settings.gpus:
        raise SettingsError(
            f"The step asks for {settings.cpus} CPU(s) and {settings.gpus} GPU(s), but the preset's clusters have "
            f"{cpus} and {gpus}. Ask for fewer, or choose a larger preset."
        )
    namespace = Namespace(cluster)
    retried(settings.wait_seconds, namespace.check_rights)
    namespace.jobs(labels_of(None))  # fails if KubeRay is missing
    logger.info("Kubernetes answers, and each run starts its own cluster in %s", namespace.name)
