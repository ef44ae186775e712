"""The same packages on every node, installing only what a node lacks. Needs nothing but Ray."""

import logging
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from packaging.requirements import Requirement
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..channel.events import say
from ..errors import ClusterError, PackagesError
from ..spec.builds import LUDWIG_RELEASE, XGBOOST_BUILDS, version_of

INSTALL_SECONDS = 900
LONG_INSTALL_SECONDS = 3600  # deep learning libraries run to gigabytes
_HEAD_ENVIRONMENT, _HEAD_PYTHON = "RAY_ML_HEAD_PACKAGES", "RAY_ML_HEAD_PYTHON"
REQUIRED = {
    (need := Requirement(line)).name: need for line in Path(__file__).with_name("requirements.txt").read_text().split()
}
_HEAD_ONLY = {"jinja2"}
_MUST_MATCH = ("xgboost", "pyarrow")
# These have no effect on a result. boto3 is released daily, so a node's index may not have the driver's version yet.
_MAY_DIFFER = ("boto3", "pynacl")

ActorOptions = dict[str, Any]  # as Ray takes them
RuntimeEnv = dict[str, Any]
Installed = dict[str, tuple[str, str]]  # by requirement: the distribution that serves it, and its version


def installed() -> Installed:
    return {
        name: (distribution, version)
        for name in (*REQUIRED, "ludwig")
        for distribution in (XGBOOST_BUILDS if name == "xgboost" else (name,))
        if (version := version_of(distribution))
    }


def node_python() -> tuple[str, bool]:
    """The head's own Python, and whether it had all that the job needs."""
    return os.environ.get(_HEAD_PYTHON, sys.executable), _HEAD_PYTHON not in os.environ


def is_in_added_environment() -> bool:
    """Whether Ray installed packages for this process."""
    return "runtime_resources" in sys.executable


def connect() -> None:
    ray.init(address="auto", log_to_driver=False, logging_level=logging.ERROR)


def install_failure(error: object, remedy: str = "Install cluster-requirements.txt on every node") -> ClusterError:
    causes = dict.fromkeys(re.findall(r"^\s*(?:ERROR|error): (.*)", str(error), re.MULTILINE))
    cause = " ".join(list(causes)[-2:]) or str(error).strip().rpartition("\n")[2]
    return PackagesError(
        f"The cluster could not install the job's packages: {cause[:600]}.",
        f"{remedy}, or point the preset's pip options at an index that the nodes can reach.",
    )


def on_this_node() -> ActorOptions:
    """Ray's options for an actor that needs no CPU."""
    node = ray.get_runtime_context().get_node_id()
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def hold(environment: RuntimeEnv) -> tuple[Any, str]:
    """Install it here. Gives an actor, during whose life Ray cannot evict it from the cache, and its Python."""
    holder: Any = ray.remote(_Holder).options(**on_this_node(), runtime_env=environment).remote()
    try:
        return holder, ray.get(holder.python.remote(), timeout=environment["config"]["setup_timeout_seconds"])
    except ray.exceptions.RayError as error:
        raise install_failure(error) from error


class _Holder:
    def python(self) -> str:
        return sys.executable


@dataclass(frozen=True)
class Packages:
    may_install: bool
    pip_lines: list[str]
    newest_xgboost: str  # the submitter's, which could misread a later one's model
    needs_cuda: bool
    unneeded: list[str]
    needs_ludwig: bool = False  # on the workers. The driver never does

    def rerun_if_incomplete(self) -> int | None:
        """If this node lacks something, run the job in a Python that has it, and return its exit status."""
        here = installed()
        if not (unmet := [name for name in _unmet(here) if name not in self.unneeded]):
            return None
        if not self.may_install or _HEAD_ENVIRONMENT in os.environ:
            raise _lacking("The driver's node", unmet)
        wanted = [self._loose(name, here) for name in unmet]
        say(f"Installing on the cluster: {', '.join(wanted)}")
        connect()
        _holder, python = hold(self.environment(wanted))
        signal.signal(signal.SIGTERM, lambda *_: None)  # the child gets it too, and needs time for a checkpoint
        marks = {_HEAD_ENVIRONMENT: " ".join(wanted), _HEAD_PYTHON: sys.executable}
        return subprocess.call([python, "-m", "dku_ray_ml.jobs"], env=os.environ | marks)

    @contextmanager
    def added(self, wanted: list[str]) -> Iterator[None]:
        """Meanwhile this process can import them too. The packages that it has keep their versions."""
        say(f"Installing on the cluster: {', '.join(wanted)}")
        _holder, python = hold(self.environment(wanted))
        folders = [str(folder) for folder in Path(python).parents[1].glob("lib/*/site-packages")]
        sys.path += folders
        try:
            yield
        finally:
            sys.path[:] = [path for path in sys.path if path not in folders]

    def for_worker(self, there: Installed, node: str, is_head: bool) -> RuntimeEnv | None:
        """The runtime environment that gives a node the driver's versions where they matter; None if it has them."""
        skipped = _HEAD_ONLY | {"chardet"}.intersection(self.unneeded)
        unmet = [name for name in _unmet(there) if name not in skipped]
        ours = {
            name: version
            for name, (_, version) in installed().items()
            if name not in {*skipped, *_MAY_DIFFER, "ludwig"}
        }
        ours |= {"ludwig": LUDWIG_RELEASE} if self.needs_ludwig else {}
        differing = [name for name, version in ours.items() if there.get(name, ("", ""))[1] != version]
        if not self.may_install:
            if unmet:
                raise _lacking(f"Node {node}", unmet)
            if "ludwig" in differing:
                raise PackagesError(
                    f"Node {node} lacks ludwig=={LUDWIG_RELEASE}.",
                    "Install it on every worker node, or let the preset add what is missing (environment: plugin).",
                )
            for name in set(differing) & set(_MUST_MATCH):
                raise PackagesError(
                    f"Node {node} has {name} {there[name][1]}, but the head node has {ours[name]}.",
                    "Install one version on every node.",
                )
        lacks_cuda = self.needs_cuda and not self.needs_ludwig and _distribution("xgboost", there) == "xgboost-cpu"
        if not self.may_install or not (differing or unmet or lacks_cuda):
            return None
        if is_head and not (lacks_cuda or self.needs_ludwig) and _HEAD_ENVIRONMENT in os.environ:
            return self.environment(os.environ[_HEAD_ENVIRONMENT].split())
        # Those that match are pinned too, so that installing the others cannot move them.
        pinned = [f"{name if lacks_cuda else _distribution(name, there)}=={version}" for name, version in ours.items()]
        seconds = LONG_INSTALL_SECONDS if "ludwig" in differing else INSTALL_SECONDS
        return self.environment([*pinned, *(str(REQUIRED[name]) for name in _MAY_DIFFER)], seconds)

    def _loose(self, name: str, here: Installed) -> str:
        ceiling = f",<={self.newest_xgboost}" if name == "xgboost" and self.newest_xgboost else ""
        return f"{_distribution(name, here)}{REQUIRED[name].specifier}{ceiling}"

    def environment(self, wanted: list[str], seconds: int = INSTALL_SECONDS) -> RuntimeEnv:
        return {
            "pip": {"packages": [*self.pip_lines, *wanted], "pip_check": False},
            "config": {"setup_timeout_seconds": seconds},
        }


def _distribution(name: str, there: Installed) -> str:
    """Keep to the XGBoost build that a node has, as the builds clash. Else take the small one."""
    return there[name][0] if name in there else "xgboost-cpu" if name == "xgboost" and sys.platform == "linux" else name


def _unmet(there: Mapping[str, tuple[str, str]]) -> list[str]:
    return [
        name
        for name, need in REQUIRED.items()
        if name not in there or not (need.specifier.contains(there[name][1], prereleases=True) or _works(name, there))
    ]


def _works(name: str, there: Mapping[str, tuple[str, str]]) -> bool:
    """pyarrow has a ceiling only because later ones fail to import beside NumPy 1."""
    majors = {known: int(there.get(known, ("", "0"))[1].partition(".")[0]) for known in ("pyarrow", "numpy")}
    return name == "pyarrow" and majors["pyarrow"] >= 26 and majors["numpy"] >= 2


def _lacking(node: str, names: list[str]) -> ClusterError:
    return PackagesError(
        f"{node} lacks {', '.join(str(REQUIRED[name]) for name in names)}.",
        "Install cluster-requirements.txt on every node, or let the preset add what is missing (environment: plugin).",
    )
