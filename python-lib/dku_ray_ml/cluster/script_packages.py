"""The packages of a script: resolved once, on the head, so that a node that joins later gets the same."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..channel.events import say, warn
from ..errors import ClusterError, listed
from ..spec.builds import version_of
from ..spec.requirements import parsed
from .packages import LONG_INSTALL_SECONDS, REQUIRED, Packages, RuntimeEnv, hold, install_failure, node_python

_API_NEEDS = ["pyarrow", *(str(REQUIRED[name]) for name in ("boto3", "pydantic", "pynacl"))]


@dataclass(frozen=True)
class Environment:
    python: str
    runtime_env: RuntimeEnv = field(default_factory=dict)
    holder: Any = None


def environment_for(requirements: Sequence[str], packages: Packages) -> Environment:
    python, is_complete = node_python()
    if not packages.may_install:
        _check_present(requirements)
    if not packages.may_install or (is_complete and not requirements):
        return Environment(python)
    # Ray refuses an environment in which its own version has moved.
    wanted = [*requirements, *_API_NEEDS, f"ray=={ray.__version__}"]
    say(f"Installing on the cluster: {', '.join(requirements) or 'what the script API needs'}")
    pins = _pins(python, wanted, packages)
    if _pairs_badly(pins):
        wanted.append("pyarrow<26")
        pins = _pins(python, wanted, packages)
    runtime_env = packages.environment([*wanted, *pins], LONG_INSTALL_SECONDS)
    holder, python = hold(runtime_env)
    return Environment(python, runtime_env, holder)


def _pairs_badly(pins: list[str]) -> bool:
    """pip lets pyarrow 26 and later stand beside NumPy 1, where they fail to import."""
    chosen = {name: Version(version) for name, _, version in (pin.partition("==") for pin in pins)}
    numpy = chosen.get("numpy") or Version(version_of("numpy") or "2")
    return numpy.major < 2 and chosen.get("pyarrow", Version("0")).major >= 26


def _pins(python: str, wanted: list[str], packages: Packages) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        listing, report = Path(folder, "requirements.txt"), Path(folder, "report.json")
        listing.write_text("\n".join([*packages.pip_lines, *wanted]))
        command = [python, "-m", "pip", "install", "--dry-run", "--no-input", f"--report={report}", f"-r{listing}"]
        tried = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=folder)
        if "no such option" in tried.stderr or "No module named pip" in tried.stderr:
            warn("The head's pip is older than 22.2, or absent, so each node chooses its own package versions.")
            return []
        if tried.returncode:
            conflict = tried.stdout.partition("The conflict is caused by:")[2].partition("To fix this")[0]
            cause = f"ERROR: They conflict: {'; '.join(map(str.strip, conflict.strip().splitlines()))}"
            raise install_failure(
                cause if conflict else tried.stderr,
                f"Correct the recipe's packages, to which the job adds {', '.join(_API_NEEDS)}",
            )
        chosen = json.loads(report.read_text())["install"]
    named = {need.name for need in map(parsed, wanted) if need and not need.url}
    versions = {canonicalize_name(name): Version(found).public for name in named if (found := version_of(name))}
    for package in chosen:
        versions[canonicalize_name(package["metadata"]["name"])] = (
            "" if package["is_direct"] else package["metadata"]["version"]
        )
    return sorted(f"{name}=={version}" for name, version in versions.items() if version)


def _check_present(requirements: Sequence[str]) -> None:
    needs = [need for need in map(parsed, requirements) if need and (not need.marker or need.marker.evaluate())]
    if lacking := [need for need in needs if not _is_met(need)]:
        raise ClusterError(
            f"The head node lacks {listed(lacking)}, and the preset installs nothing. Install them on every node, or "
            "let the preset add what is missing (environment: plugin)."
        )


def _is_met(need: Requirement) -> bool:
    return bool((version := version_of(need.name)) and need.specifier.contains(version, prereleases=True))
