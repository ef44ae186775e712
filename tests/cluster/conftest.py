import pytest

from tests.cluster import long_run
from tests.support.dss import Dss
from tests.support.minio import Bucket
from tests.support.proxy import serving
from tests.support.rays import Ray


@pytest.fixture(scope="module")
def ray():
    """One node with token authentication, and more logical CPUs than the machine need have."""
    with Ray(cpus=3) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def undisturbed(ray, minio, plugin, tmp_path_factory):
    """The model of the long run when nothing goes wrong."""
    backend = Dss(Bucket(minio), plugin, tmp_path_factory.mktemp("undisturbed"))
    with serving(backend.handler()) as backend.url:
        long_run.start(backend, ray.preset).succeeds()
    return long_run.outcome(backend.bucket)[0]
