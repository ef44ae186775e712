"""Builds the zip that DSS installs: `make plugin`."""

import json
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
_SHIPPED = (
    "code-env",
    "custom-recipes",
    "parameter-sets",
    "python-lib",
    "python-runnables",
    "python-steps",
    "resource",
)


def build_plugin(folder: Path) -> Path:
    plugin = json.loads((ROOT / "plugin.json").read_text())
    target = folder / f"dss-plugin-{plugin['id']}-{plugin['version']}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in [ROOT / "plugin.json", *sorted(path for top in _SHIPPED for path in (ROOT / top).rglob("*"))]:
            if path.is_file() and "__pycache__" not in path.parts:
                archive.write(path, path.relative_to(ROOT))
        archive.write(ROOT / "python-lib/dku_ray_ml/cluster/requirements.txt", "resource/cluster-requirements.txt")
    return target


if __name__ == "__main__":
    print(build_plugin(Path(sys.argv[1])))
