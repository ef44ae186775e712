"""The one path from a spec to a result, for the recipes, the command and the Python API."""

import logging
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from ..channel.events import Event, describe
from ..checks.preflight import check_settings, with_data_checked
from ..errors import ClusterError, Problems, RayMlError, SettingsError
from ..spec.cluster import Cluster
from ..spec.jobs import Job, SomeJob, TableJob, new_id
from ..storage.backends import is_shared
from ..storage.credentials import FetchingKeyring, Provider
from .bundle import ENTRYPOINT, build_bundle
from .dashboard import Dashboard
from .embedded import embedded_ray
from .follower import Follower, Listener
from .load import autoscales
from .retries import retried
from .small_jobs import DriverUnfitError, fits_in_driver
from .stopping import stop_and_confirm

logger = logging.getLogger("dku_ray_ml")
_ENVIRONMENT = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}  # Ray allows a stopped job 3 s, too little for a checkpoint
# So that the memory which reading took can be handed back before training.
_ALLOCATION = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "2"}
# OpenMP's threads spin 300 times as long by default, which makes boosting ten times slower on a busy node.
# OpenBLAS would start a thread for each of the head's cores, for the few small products that a job has.
_THREADS = {"GOMP_SPINCOUNT": "1000", "OPENBLAS_NUM_THREADS": "1"}
_STOP_SECONDS, _DELETE_SECONDS = 12, 3  # DSS may kill us 15 s after its signal


def log_event(event: Event) -> None:
    if text := describe(event):
        logger.log(logging.WARNING if event["event"] == "warning" else logging.INFO, "%s", text)


def run_job(
    job: Job,
    cluster: Cluster,
    providers: Mapping[str, Provider],
    problems: Problems,
    listen: Listener = log_event,
    library: bytes = b"",
) -> Event:
    """Check, submit and follow a job; with no address, on a Ray started for it, here or on Kubernetes.

    `providers` gives the credentials of each of the job's locations on S3, unless the nodes use their own.
    `problems` holds what the caller already found, which is raised with what is found here.
    `library` is a script's, from `pack_library`.
    """
    keyring, ephemeral = FetchingKeyring(providers), None
    if cluster.kubernetes:
        with problems.gather():
            from .kube.ephemeral import EphemeralCluster, ceilings_within

            (ephemeral := EphemeralCluster(job, cluster, listen)).check(problems)
    job = checked(job, cluster, keyring, problems)

    def see_through(job: Job, dashboard: Dashboard) -> Event:
        follower, timeout = Follower(job, dashboard, keyring, listen), dashboard.timeout
        listen({"event": "info", "text": f"Submitting job {job.name} to {dashboard.address}"})
        try:
            _submit(job, build_bundle(job, cluster, library), dashboard)
            listen({"event": "submitted"})
            if ephemeral:
                ephemeral.adopt_job()
            return follower.follow()
        except BaseException:
            dashboard.timeout = 3
            with suppress(RayMlError):
                stop_and_confirm(
                    dashboard,
                    job.name,
                    _STOP_SECONDS - (_DELETE_SECONDS if ephemeral else 0),
                    job.owner if job.in_driver else None,
                )
                follower.catch_up(is_final=True)
            dashboard.timeout = timeout
            if follower.result:  # too late to stop: it had published
                return follower.result
            raise

    with signals_as_interrupts(), ExitStack() as stack:
        if ephemeral:
            job = job.model_copy(update={"ceilings": ceilings_within(cluster)})
            dashboard = stack.enter_context(ephemeral)
        elif cluster.address:
            dashboard = Dashboard(cluster)
            job = job.model_copy(update={"autoscales": autoscales(dashboard)})
        else:
            listen({"event": "info", "text": "No address was given: starting Ray on this machine"})
            dashboard = Dashboard(cluster.model_copy(update=stack.enter_context(embedded_ray())))
        if not ephemeral and fits_in_driver(job, dashboard):  # Kubernetes follows one job, by its id
            try:
                return see_through(job.model_copy(update={"in_driver": True}), dashboard)
            except DriverUnfitError as error:
                listen({"event": "warning", "text": f"{error} Trying again with a worker beside the driver."})
                job = job.model_copy(update={"id": new_id()})
        return see_through(job, dashboard)


def checked(job: SomeJob, cluster: Cluster, keyring: FetchingKeyring, problems: Problems) -> SomeJob:
    """The job with its ceilings and its files. Raises all that is known to be wrong."""
    job = job.model_copy(update={"ceilings": cluster.ceilings})
    check_settings(job, problems)
    if job.settings.uses_xgboost_ray and cluster.environment == "cluster":
        problems.add(
            SettingsError(
                "The xgboost_ray engine installs an environment of its own, which the preset forbids. Use the native "
                "engine, or environment: plugin."
            )
        )
    usable = []
    for name, location in job.locations.items():
        with problems.gather():
            if location.url and (not is_shared(location) or keyring.get(name)):
                usable.append(name)
    job = with_data_checked(job, usable, keyring, problems)
    if cluster.address:
        with problems.gather():
            retried(3, Dashboard(cluster, timeout=8).version)
    problems.raise_any()
    return job


def _submit(job: Job, bundle: Mapping[str, bytes], dashboard: Dashboard) -> None:
    request = {
        "submission_id": job.name,
        "entrypoint": ENTRYPOINT,
        "runtime_env": {
            "py_modules": [f"gcs://{name}" for name in bundle],
            "env_vars": _ENVIRONMENT | (_ALLOCATION | _THREADS if isinstance(job, TableJob) else {}),
        },
        "metadata": {"ray-ml": job.kind, **job.owner.model_dump()},
        **({"entrypoint_num_cpus": 1} if job.in_driver else {}),
    }

    def attempt() -> None:
        if not dashboard.job(job.name):  # an earlier try may have arrived, and only its reply been lost
            for name, content in bundle.items():
                dashboard.upload(name, content)
            try:
                dashboard.submit(request)
            except ClusterError:
                if not dashboard.job(job.name):
                    raise

    retried(job.settings.orphan_seconds, attempt)


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """SIGTERM unwinds as SIGINT does, so that the job is stopped. A second signal does not cut that short."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard: list[int] = []

    def interrupt(number: int, _: object) -> None:
        heard.append(number)
        if len(heard) == 1:
            raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
