"""The job that runs a user's script."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from ...channel.events import Event, say
from ...cluster.driver import Driver
from ...cluster.script_packages import environment_for
from ...cluster.script_process import supervised
from ...spec.jobs import ScriptJob
from ...spec.project_library import ANCHOR, shipped_path
from .output import Output


def run(job: ScriptJob, driver: Driver) -> Event:
    environment = environment_for(job.requirements, driver.packages)
    library, keyring = Path(import_module(ANCHOR).__path__[0]).parent, driver.session.keyring
    with ExitStack() as stack:
        outputs = {
            item.name: stack.enter_context(Output(job, item, keyring))
            for item in job.items
            if item.is_output and item.format
        }
        say(f"Running {job.entry}")
        with supervised(job, keyring, environment, library, library / shipped_path(job.entry), job.settings.arguments):
            schemas = {name: output.schema() for name, output in outputs.items()}
            driver.session.commit()
        for output in outputs.values():
            output.is_accepted = True
    return {"schemas": schemas, "text": f"{job.entry} succeeded"}
