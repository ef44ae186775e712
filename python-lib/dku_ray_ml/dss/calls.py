"""Calling DSS, whose clients have no timeouts and raise plain exceptions."""

import inspect
import logging
import os
from collections.abc import Callable
from typing import TypeVar

import dataiku

from ..errors import DssError, RayMlError
from ..launch.deadline import within
from ..spec.jobs import Owner
from ..storage.credentials import quieten_libraries

Result = TypeVar("Result")

logger = logging.getLogger("dku_ray_ml")


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")  # no effect where DSS has set it up
    logger.setLevel(logging.INFO)
    quieten_libraries()


def ask(what: str, call: Callable[[], Result], seconds: float = 120) -> Result:
    """`what` completes "DSS could not ..."."""
    try:
        return within(
            seconds, call, DssError(f"DSS did not {what} within {seconds:g} s. Check its backend, and run again.")
        )
    except RayMlError:
        raise
    except Exception as error:
        raise DssError(f"DSS could not {what}: {str(error).rstrip('.')}.") from error


def optional(call: Callable[[], object], seconds: float = 5) -> str:
    """For facts that only label a job, and that some DSS versions do not give."""
    try:
        return str(ask("answer", call, seconds) or "")
    except DssError:
        return ""


def takes(function: Callable[..., object], option: str) -> bool:
    """Whether this version of DSS has that option."""
    return option in inspect.signature(function).parameters


def this_node(seconds: float = 5) -> str:
    """Tells this DSS from another with the same project keys."""

    def installation() -> str:
        info = dataiku.api_client().get_instance_info().raw
        return "/".join(str(info[key]) for key in ("nodeId", "installId") if info.get(key))

    return optional(installation, seconds) or optional(
        lambda: f"{dataiku.api_client().host}{os.environ.get('DIP_HOME', '')}"
    )


def owner(fallback_name: str) -> Owner:
    return Owner(
        project=dataiku.default_project_key(),
        recipe=optional(lambda: dataiku.get_custom_variables().get("recipename")) or fallback_name,
        user=optional(lambda: dataiku.api_client().get_auth_info()["authIdentifier"]),
        node=this_node(),
    )
