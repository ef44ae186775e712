"""A managed folder through DSS itself, which needs no right on its connection."""

import io
from collections.abc import Sequence
from functools import partial

import dataiku

from ..errors import DssError, NotFoundError
from ..metrics.figures import FinalFigures
from .calls import ask, logger


class ManagedFolder:
    def __init__(self, reference: str) -> None:
        self._reference = reference
        self._folder = ask(f"open folder {reference}", lambda: dataiku.Folder(reference))

    def url(self, path: str = "") -> str:
        return f"folder {self._reference}/{path}".rstrip("/")

    def paths(self, folder: str) -> list[str]:
        listed = (path.lstrip("/") for path in ask(f"list {self.url()}", self._folder.list_paths_in_partition))
        return sorted(path for path in listed if path.startswith(f"{folder}/".lstrip("/")))

    def read(self, path: str) -> bytes:
        def download() -> bytes:
            with self._folder.get_download_stream(path) as stream:
                return bytes(stream.read())

        try:
            return ask(f"read {self.url(path)}", download)
        except DssError as error:
            if path in self.paths(""):
                raise
            raise NotFoundError(f"{self.url(path)} does not exist.") from error

    def write(self, path: str, content: bytes) -> None:
        ask(f"write {self.url(path)}", lambda: self._folder.upload_stream(path, io.BytesIO(content)))

    def delete(self, paths: Sequence[str]) -> None:
        for path in set(paths).intersection(self.paths("")) if paths else ():
            ask(f"delete {self.url(path)}", partial(self._folder.delete_path, path))


def record_figures(folder: str, final: FinalFigures) -> None:
    """Log a run's final figures, and make them the folder's metrics."""
    train = final.get("train", {})
    logger.info("%s", ", ".join(f"{name} {value:.5g}" for name, value in (final["validation"] or train).items()))
    values = {**{f"train_{name}": value for name, value in train.items()}, **final["validation"]}
    try:
        ask("record the metrics on the folder", lambda: dataiku.Folder(folder).save_external_metric_values(values))
    except DssError as error:
        logger.warning("%s They are in the run's metrics.json.", error)
