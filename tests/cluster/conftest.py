import pytest

import dku_ray_ml
from tests.cluster import long_run
from tests.support.rays import Ray
from tests.support.tables import write
from tests.support.threads import use_threads


@pytest.fixture(scope="module")  # an idle Ray takes a tenth of a core from the tests after it
def ray():
    """One node with token authentication, and more logical CPUs than the machine need have."""
    with Ray(cpus=3) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The model of the long run when nothing goes wrong, which is the same on threads as on Ray."""
    folder = tmp_path_factory.mktemp("undisturbed")
    for name, rows in long_run.files().items():
        write(folder / name, rows, row_group_size=5000)
    with pytest.MonkeyPatch.context() as patch:
        use_threads(patch)
        return dku_ray_ml.train(folder / "data", folder / "model", **long_run.SETTINGS).booster_bytes
