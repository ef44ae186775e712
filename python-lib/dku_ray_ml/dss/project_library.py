"""The project library, through the API: an impersonated user cannot reach it on disk. Nothing is copied to disk."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dataiku

from .calls import ask


class ProjectLibrary:
    def __init__(self) -> None:
        project = dataiku.api_client().get_project(dataiku.default_project_key())
        self._files = {
            file.path.lstrip("/"): file for file in _below(ask("list the library", project.get_library).root)
        }
        self.paths = self._files.keys()

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        def one(path: str) -> tuple[str, bytes]:
            return path, ask(f"read {path} in the library", lambda: self._files[path].read("bytes"))

        with ThreadPoolExecutor(8) as pool:
            return dict(pool.map(one, paths))


def _below(folder: Any) -> Iterator[Any]:
    for item in folder.list():
        if not item.name.startswith(".") and item.name != "__pycache__":
            yield from [item] if item.children is None else _below(item)
