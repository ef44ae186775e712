"""Keeps every test away from real accounts and clusters, and from the network."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings

for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    DO_NOT_TRACK="1",
    # Idle threads that spin would take the cores from the test beside this one.
    OMP_WAIT_POLICY="passive",
    OPENBLAS_NUM_THREADS="1",
    MLFLOW_DISABLE_TELEMETRY="true",
)

settings.register_profile(
    "seeded",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure that trains a model takes many minutes
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.browser", "tests.support.dss", "tests.support.s3", "tests.support.parts"]
