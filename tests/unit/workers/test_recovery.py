"""The real pool on threads, with a fake clock: whenever a worker is lost, the result is the same."""

import pandas as pd
import pytest
import xgboost
from xgboost.core import XGBoostError

import dku_ray_ml
from dku_ray_ml.errors import ClusterError, DataError, JobError, RayMlError, StorageError
from dku_ray_ml.workers.calls import Fault, failure_of
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, write

# XGBoost complains when it frees the rendezvous of workers that never came.
pytestmark = pytest.mark.filterwarnings("ignore:.*RabitTracker.__del__")
SAMPLED = {"xgboost_params": {"subsample": 0.7, "colsample_bynode": 0.7}, "workers": 2, "rounds": 3}
DATA = customers(300).assign(day=range(300))


@pytest.fixture(autouse=True)
def _a_call_and_a_snapshot_for_each_round(monkeypatch):
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._SNAPSHOT_BYTES_PER_SECOND", 1e18)
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._CALL_SECONDS", 0)


def outcome(run):
    metrics = run.metrics
    return (
        run.booster_bytes,
        metrics["final"],
        metrics["history"],
        metrics["trials"],
        metrics["in_use"],
        metrics["warnings"],
    )


@pytest.mark.parametrize(("seat", "fault"), [(0, Loss.DIED), (1, "dies after")])
def test_a_worker_lost_at_any_kind_of_call_changes_nothing(seat, fault, train, faults, tmp_path):
    data, validation = write(tmp_path / "a.parquet", DATA[:200]), write(tmp_path / "b.parquet", DATA[200:])
    settings = {**SAMPLED, "output": tmp_path / "out", "validation": validation, "promote": "after_check"}
    train(data, "churn", **settings).promote()
    faults.seat, faults.calls = seat, []
    whole = train(data, "churn", **settings)
    steps = set(faults.calls)

    assert steps >= {
        "Worker",
        "_survey",
        "_load",
        "_profile",
        "_sample_for_bins",
        "_build",
        "join_collective",
        "begin",
        "boost",
    }
    assert steps >= {
        "fingerprint",
        "_evaluate",
        "_detect",
        "_set_keys",
        "_measure_both",
        "_find_leaks",
        "_shared_share",
    }
    faults.at = dict.fromkeys(steps, fault)
    run = train(data, "churn", **settings, max_restarts=len(steps))
    assert (faults.at, run.metrics["restarts"], outcome(run)) == ({}, len(steps), outcome(whole))


def test_workers_lost_together_cost_one_restart(train, faults):
    whole = train(DATA, "churn", **SAMPLED)
    last = max(number for number, name in enumerate(faults.calls) if name == "boost")
    faults.at, faults.calls = {last - 1: Loss.DIED, last: Loss.DIED}, []

    run = train(DATA, "churn", **SAMPLED)

    assert (faults.at, run.metrics["restarts"], outcome(run)) == ({}, 1, outcome(whole))


@pytest.mark.parametrize(
    ("settings", "step", "count"),
    [
        ({"validation_fraction": 0}, "_evaluate", 1),
        ({"time_column": "day"}, "_start_of_latest", 1),
        ({"refit": True}, "boost", 5),
        ({"trials": 3}, "run_trial", 2),
    ],
)
def test_a_worker_lost_in_the_middle_changes_nothing(settings, step, count, train, faults):
    faults.seat = None if step == "run_trial" else 0  # a trial goes to whichever worker is free
    whole = train(DATA, "churn", **SAMPLED | settings)
    number = [number for number, name in enumerate(faults.calls) if name == step][count - 1]
    faults.at, faults.calls = {number: Loss.NODE_LOST}, []

    run = train(DATA, "churn", **SAMPLED | settings)

    assert (run.metrics["restarts"], outcome(run)) == (1, outcome(whole))


@pytest.mark.parametrize("step", ["_survey", "prepare", "score"])
def test_a_worker_lost_while_scoring_loses_and_repeats_no_row(step, train, faults, tmp_path):
    run = train(DATA, "churn")
    faults.at, faults.seat = {step: "dies after"}, 1

    dku_ray_ml.score(run, write(tmp_path / "new.parquet", DATA), tmp_path / "scored", workers=2)

    scored = pd.read_parquet(tmp_path / "scored")
    assert not faults.at
    assert list(scored["day"]) == list(range(300))
    assert list(scored["proba_yes"]) == list(run.model.predict(DATA)["proba_yes"])


def test_preemptions_and_losses_with_rounds_between_them_use_up_no_restarts(train, faults):
    faults.seat = 1
    whole = train(DATA, "churn", **SAMPLED)
    faults.at = {
        "_profile": Loss.PREEMPTED,
        "_sample_for_bins": Loss.PREEMPTED,
        "begin": Loss.DIED,
        "fingerprint": Loss.DIED,
    }

    run = train(DATA, "churn", **SAMPLED, max_restarts=1)

    assert (run.metrics["restarts"], outcome(run)) == (4, outcome(whole))


def test_a_worker_that_hangs_is_replaced_after_the_stall_limit(train, faults, capsys):
    whole = train(DATA, "churn", **SAMPLED)
    faults.at, faults.seat, faults.clock.now = {"_sample_for_bins": "hangs"}, 1, 0

    run = train(DATA, "churn", **SAMPLED, stall_seconds=250)

    assert "worker 1 made no progress for 250 s" in capsys.readouterr().out
    assert faults.clock.now > 250
    assert outcome(run) == outcome(whole)


def test_with_no_room_for_a_replacement_the_others_take_all_the_rows(train, faults):
    faults.at, faults.seat, faults.has_room = {"boost": Loss.NODE_LOST}, 1, False

    run = train(DATA, "churn", **SAMPLED, validation_fraction=0)

    assert (run.record["workers"], run.metrics["rows"]["train"], run.metrics["rounds"]) == (1, 300, 3)


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ({"_profile": Loss.DIED, "begin": Loss.DIED}, r"Gave up after 1 restart\(s\): worker 1 died"),
        ({"_build": Loss.OUT_OF_MEMORY}, "ran out of memory, and Ray ended it. The data needs about"),
    ],
)
def test_a_loss_that_cannot_be_made_up_for_is_named_and_stores_no_run(at, cause, train, faults, tmp_path):
    faults.at, faults.seat = dict(at), 1

    with pytest.raises(JobError, match=cause):
        train(DATA, "churn", **SAMPLED, max_restarts=1, output=tmp_path / "out")

    assert not list(tmp_path.glob("out/runs/*"))


@pytest.mark.parametrize(
    ("text", "fault", "error"),
    [
        ("label must be in [0,1] for logistic regression", Fault.FINAL, DataError),
        ("write failed: No space left on device", Fault.FINAL, StorageError),
        ("CUDA error: an illegal memory access, label 3", Fault.FINAL, ClusterError),
        ("[10:00:00] /src/collective/comm.cc:5: connection reset", Fault.COLLECTIVE, JobError),
        ("std::bad_alloc", Fault.MEMORY, JobError),
        ("Check failed: something new", Fault.FINAL, JobError),
    ],
)
def test_the_data_is_blamed_only_for_known_causes(text, fault, error):
    with pytest.raises(XGBoostError) as raised:
        raise XGBoostError(text)

    failure = failure_of(raised.value, "a node")

    assert (failure.fault, failure.error) == (fault, error)


def test_workers_that_never_meet_are_given_up_long_before_the_stall_limit(train, faults, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.workers.worker.Worker.join_collective", join_collective)
    faults.at, faults.seat = {"join_collective": "hangs"}, 1

    with pytest.raises(JobError, match=r"the workers did not meet within 62 s.*allow all TCP"):
        train(DATA, "churn", **SAMPLED, max_restarts=0)


def join_collective(*_):
    """The real one would wait for its peer until the tests end."""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "/src/collective/nccl_stub.cc:90: Failed to load NCCL from path: `libnccl.so.2`",
            "cannot load NCCL.*nvidia-nccl-cu12",
        ),
        (
            "/src/common/device_vector.cu:22: Memory allocation error on worker 0: std::bad_alloc: "
            "cudaErrorMemoryAllocation: out of memory\n- Free memory: 1.2GB\n- Requested memory: 9.5GB",
            r"The GPU of .* ran out of memory.*Free memory: 1\.2GB.*9\.5GB.*more GPUs",
        ),
        ("/src/collective/coll.cu:64: NCCL failure: unhandled system error", "NCCL_SOCKET_IFNAME.*shared memory.*MIG"),
    ],
)
def test_a_gpus_failure_is_told_with_its_own_remedy(text, message, train, monkeypatch):
    def fail(*_):
        raise xgboost.core.XGBoostError(f"[10:00:00] {text}")

    monkeypatch.setattr(xgboost.Booster, "update", fail)

    with pytest.raises(RayMlError, match=message):
        train(customers(200), "churn", max_restarts=0)
