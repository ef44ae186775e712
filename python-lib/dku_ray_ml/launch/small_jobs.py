"""A small job runs in its driver alone, which spares it the start of a worker."""

from contextlib import suppress

from ..errors import JobError, RayMlError
from ..spec.jobs import Job, LudwigJob, TableJob, WritingJob
from ..spec.settings import ScoreSettings, TrainSettings
from .dashboard import Dashboard
from .load import read_load
from .status import read_nodes, total_of

_VALUES, _ROUNDS = 2_000_000, 2000


class DriverUnfitError(JobError):
    """The driver could not do the work where Ray put it, which says nothing about workers."""


def fits_in_driver(job: Job, dashboard: Dashboard) -> bool:
    """Only a short job, since nothing replaces a driver, and only if a CPU is free now."""
    if not isinstance(job, TableJob) or not job.inventories or isinstance(job, LudwigJob) or job.applies_ludwig:
        return False
    if isinstance(job, WritingJob) and job.appends:  # a second try could add the rows twice
        return False
    settings = job.settings
    is_short = not (isinstance(settings, ScoreSettings) and settings.explain)
    values = sum(inventory.rows * inventory.columns for inventory in job.inventories.values())
    if isinstance(settings, TrainSettings):
        rounds = settings.rounds if settings.has_given_rounds else 30 / settings.learning_rate
        fits = 1 + (settings.refit is not False) + settings.folds + (5 if settings.needs_inner_folds else 0)
        is_short = fits * rounds * settings.trials <= _ROUNDS and not (settings.gpus or settings.uses_xgboost_ray)
        is_short &= values * (1 + settings.folds) <= settings.effort_needs.max_values_in_driver
    is_small = values <= _VALUES and max(settings.workers, settings.cpus_per_worker) <= 1
    return is_short and is_small and free_cpus(dashboard) >= 1


def free_cpus(dashboard: Dashboard) -> float:
    """Those that a driver could have."""
    total = used = 0.0
    with suppress(RayMlError, LookupError, TypeError):  # the load comes from the autoscaler, which is optional
        nodes = read_nodes(dashboard)
        # Ray tells a driver on a second loopback address that the head is at that address too.
        if any(node["node_ip"].startswith("127.") and node["node_ip"] != "127.0.0.1" for node in nodes):
            return 0
        total = total_of("CPU", nodes)
        used = read_load(dashboard).used["CPU"]
    return total - used
