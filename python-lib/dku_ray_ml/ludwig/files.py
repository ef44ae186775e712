"""The files of a Ludwig model, held in memory."""

from pathlib import Path

Files = dict[str, bytes]  # by their path in a folder

FOLDER = "model/"  # of a run
HYPERPARAMETERS, METADATA = "model_hyperparameters.json", "training_set_metadata.json"
MODEL_FILES = (HYPERPARAMETERS, METADATA, "model_weights.safetensors")  # no other file of a run is given to Ludwig


def read_folder(folder: str) -> Files:
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_folder(folder: str, files: Files) -> None:
    for name, content in files.items():
        path = Path(folder, name).resolve()
        path.relative_to(Path(folder).resolve())  # it raises for a name that leads elsewhere
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
