"""Lines of a pip requirements file, sorted into those that a cluster can be given and those it cannot."""

import re
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

_ONLY_IN_DSS = re.compile(r"dataiku(-internal-client|-scoring-internal)?|dku-.*")
_INDEX_OPTION = re.compile(
    r"(-i|--index-url|--extra-index-url|-f|--find-links)[= ]\s*https?://\S+|--trusted-host[= ]\s*\S+"
    r"|--(pre|no-index|prefer-binary)|--(only|no)-binary[= ]\s*\S+"
)
_REMOTE = re.compile(r"(git\+(https?|ssh)|https?)://\S+")


@dataclass
class Requirements:
    kept: list[str] = field(default_factory=list)
    needless: list[str] = field(default_factory=list)  # each with its reason
    unusable: list[str] = field(default_factory=list)


def holds_password(text: str) -> bool:
    """In a URL. `${VARIABLE}`, which pip fills in on the node, is none, nor is git's fixed user."""
    return bool(re.search(r"://(?!(\$\{\w+\}:?)+@|git@)[^/\s]*@", text))


def names_index(line: str) -> bool:
    return line.startswith(("-i", "-f", "--index-url", "--extra-index-url", "--find-links"))


def lines_of(text: str) -> list[str]:
    """Each once, without comments, blanks or line continuations."""
    joined = re.sub(r"\\\r?\n", " ", text.lstrip("\ufeff"))
    return list(dict.fromkeys(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in joined.splitlines()))))


def parsed(line: str) -> Requirement | None:
    """None for an option, a bare URL, or a line that is not pip's."""
    try:
        return None if line.endswith((".whl", ".tar.gz", ".zip")) and "@" not in line else Requirement(line)
    except InvalidRequirement:
        return None


def for_cluster(text: str) -> Requirements:
    found = Requirements()
    for whole in lines_of(text):
        line = re.sub(r"\s+--hash[= ]\s*\S+", "", whole)  # pip would want one for all that we add, too
        need = parsed(line)
        name = canonicalize_name(need.name) if need else ""
        if holds_password(line):
            shown = re.sub(r"://[^/\s]*@", "://***@", line)
            found.unusable.append(f"{shown} (the dashboard would show its password)")
        elif need and name == "ray":
            found.kept += [f"ray[{','.join(sorted(need.extras))}]"] if need.extras else []
            extras = ", with these extras" if need.extras else ""
            found.needless.append(f"{line} (the cluster's own Ray is used{extras})")
        elif _ONLY_IN_DSS.fullmatch(name):
            found.needless.append(f"{line} (it works only inside DSS)")
        elif (need and not need.url) or _INDEX_OPTION.fullmatch(line) or _REMOTE.fullmatch((need and need.url) or line):
            found.kept.append(line)
        elif re.search(r"[/\\]|^(-[erc]|--editable|--requirement|--constraint|\.)|\.(whl|gz|zip)$", line):
            found.unusable.append(f"{line} (it names a file on the DSS host)")
        else:
            found.unusable.append(f"{line} (it is not one pip requirement, such as torch==2.5.1)")
    return found
