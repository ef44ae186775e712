"""The packages of a DSS code env."""

from collections.abc import Mapping, Sequence
from typing import Any

import dataiku

from ..errors import DssError, SettingsError
from ..spec.requirements import for_cluster, names_index
from .calls import ask, logger


def package_lines(name: str) -> str:
    """Those that were asked for, then those that DSS adds. An automation node has them for each version."""

    def lists() -> Mapping[str, Any]:
        code_env = dataiku.api_client().get_code_env("PYTHON", name)
        settings = code_env.get_settings()
        if settings.get_raw().get("versions") is None:
            return dict(settings.get_raw())
        is_versioned = settings.get_raw().get("deploymentMode") == "AUTOMATION_VERSIONED"
        version = code_env.get_version_for_project(dataiku.default_project_key())["version"] if is_versioned else None
        return dict(settings.get_version(version).get_raw())

    try:
        found = ask(f"read the code env '{name}'", lists)
    except DssError as error:
        raise DssError(
            f"{error} Check its name. Reading one can need the right to create or manage code envs: without it, type "
            "the packages instead."
        ) from error
    return "\n".join(found.get(key) or "" for key in ("specPackageList", "mandatoryPackageList"))


def cluster_packages(lines: str, pip_options: Sequence[str] = ()) -> list[str]:
    found = for_cluster(lines)
    if (lost := list(filter(names_index, found.unusable))) and not any(map(names_index, [*found.kept, *pip_options])):
        raise SettingsError(
            f"The cluster cannot be given {lost[0]}, and would look for private packages on a public index. Name the "
            "index without it, or with a ${VARIABLE} that the nodes define, in the packages or the preset's pip "
            "options."
        )
    for line in (*found.needless, *found.unusable):
        logger.warning("Left out of the packages: %s", line)
    return found.kept
