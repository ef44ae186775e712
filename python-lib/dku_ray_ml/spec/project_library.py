"""Which files of a project library a script needs, and where they lie on the cluster."""

import posixpath
from collections.abc import Collection

from ..errors import SettingsError, suggest
from .scripts import ScriptSettings

PYTHON = "python"  # DSS puts this folder on the import path, and so do we
ANCHOR = "ray_ml_library"  # holds the other folders; importing it shows where Ray unpacked them all


def shipped_path(path: str) -> str:
    return path.removeprefix(f"{PYTHON}/") if path.startswith(f"{PYTHON}/") else f"{ANCHOR}/{path}"


def entry_of(settings: ScriptSettings, paths: Collection[str]) -> str:
    """The file that the settings name: by its path, with or without `python/`, or as a module or a package."""
    given = _tidy(settings.script)
    module = given.replace(".", "/")
    spellings = [given, f"{given}/__main__.py", f"{module}.py", f"{module}/__main__.py"]
    for path in (*spellings, *(f"{PYTHON}/{spelling}" for spelling in spellings)):
        if path in paths and path.endswith(".py"):
            return path
    title, scripts = settings.title("script"), [path for path in paths if path.endswith(".py")]
    if any(path.startswith((f"{given}/", f"{PYTHON}/{given}/")) for path in paths):
        raise SettingsError(f"{title} names the folder '{given}', which has no __main__.py. Add one, or name a file.")
    raise SettingsError(
        f"{title} names '{given}', but the project library has no such Python file. "
        f"{suggest(given, scripts) if scripts else 'Add it under Libraries.'}"
    )


def paths_to_send(settings: ScriptSettings, entry: str, paths: Collection[str]) -> list[str]:
    own = posixpath.dirname(entry)
    while posixpath.dirname(own) not in ("", PYTHON) and f"{posixpath.dirname(own)}/__init__.py" in paths:
        own = posixpath.dirname(own)
    chosen = [_tidy(folder) for folder in settings.library_folders if folder.strip()]
    for folder in chosen:
        if not any(f"{path}/".startswith(f"{folder}/") for path in paths):
            folders = {posixpath.dirname(path) for path in paths} - {""}
            raise SettingsError(
                f"{settings.title('library_folders')} names '{folder}', which the library lacks. "
                f"{suggest(folder, folders)}"
            )
    whole = [*(chosen or [PYTHON]), *([] if own in ("", PYTHON) else [own])]
    return sorted(
        path
        for path in paths
        if f"{path}/".startswith(tuple(f"{folder}/" for folder in whole))
        or (posixpath.dirname(path) == own and path.endswith(".py"))
    )


def _tidy(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/")).strip("/")
