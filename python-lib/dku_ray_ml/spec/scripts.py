"""The settings of the script recipe."""

from .fields import section
from .requirements import for_cluster
from .settings import MAIN, RunSettings

PACKAGES = section("Which packages does it need?")
LIBRARY = section("Which library folders are sent?", switch="show_library")


class ScriptSettings(RunSettings):
    script: str = MAIN(
        "Script", "In the project library: a file such as python/train.py, or a package with __main__.py.", ""
    )
    arguments: list[str] = MAIN(
        "Arguments", "One to an entry, passed as typed. The Ray dashboard can show them: no secrets.", []
    )
    code_env: str = PACKAGES(
        "Code env", "Its packages are installed on the cluster. Empty: none.", "", widget="CODE_ENV"
    )
    packages: str = PACKAGES(
        "Package list", "pip requirements, one to a line, in place of a code env or beside it.", "", widget="TEXTAREA"
    )
    library_folders: list[str] = LIBRARY(
        "Library folders to send", "Beside the script's own folder or package. Empty: all of python/.", []
    )

    def conflicts(self) -> list[str]:
        empty = [] if self.script.strip() else [f"{self.title('script')} is empty. Name a file of the project library."]
        return empty + [
            f"{self.title('packages')} has a line that the cluster cannot be given: {line}. Correct or remove it."
            for line in for_cluster(self.packages).unusable
        ]
