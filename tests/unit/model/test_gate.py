"""Checking a run against thresholds and against the model in use."""

import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from dku_ray_ml.errors import ModelError, SettingsError
from dku_ray_ml.model.gate import find_verdict
from dku_ray_ml.model.runs import id_in_use, open_run
from dku_ray_ml.spec.operations import CheckSettings
from tests.support.tables import customers

DATA, TEST = customers(), customers(seed=1)


@pytest.fixture
def add_run(train, tmp_path):
    return lambda data=DATA, test=TEST, **settings: train(
        data, "churn", test, tmp_path / "out", **{"promote": "after_check", **settings}
    )


def faults(run, /, **settings):
    return " ".join(find_verdict(run.folder, CheckSettings(**settings)).faults)


def test_a_threshold_is_a_floor_or_a_ceiling_as_the_metric_goes(add_run):
    run = add_run()

    assert faults(run, thresholds={"auc": 0.7, "logloss": 0.6}) == ""
    assert "below the threshold of 0.99" in faults(run, thresholds={"AUC": 0.99})
    assert "above the threshold of 0.1" in faults(run, thresholds={"logloss": 0.1})
    assert id_in_use(run.folder) is None
    with pytest.raises(ModelError, match="none has passed the check"):
        open_run(run.folder)
    with pytest.raises(SettingsError, match="has no rmse"):
        faults(run, thresholds={"rmse": 1})


def test_the_model_in_use_is_measured_on_the_new_rows_with_its_own_columns_classes_and_threshold(add_run):
    old = add_run(promote="always", positive_class="no", threshold=0.7)
    later = customers(seed=2)

    new = add_run(test=later, features=["spend"], workers=2)

    predicted, theirs = old.model.predict(later), new.metrics["in_use"]["validation"]
    assert theirs["auc"] == pytest.approx(roc_auc_score(later["churn"] == "yes", predicted["proba_yes"]))
    assert theirs["accuracy"] == pytest.approx(accuracy_score(later["churn"], predicted["prediction"]))
    assert f"for {old.id}" in faults(new)
    assert faults(new, metric="auc", tolerance=0.5) == faults(new, compare=False) == ""


def test_a_comparison_that_is_stale_or_impossible_fails(add_run):
    first, second = add_run(), add_run(promote="always")
    third = add_run()
    assert faults(third) == ""

    first.promote()

    assert f"not measured against the model now in use, {first.id}" in faults(third)
    assert "lacks the column(s) 'age'" in faults(add_run(DATA.drop(columns="age"), TEST.drop(columns="age")))
    assert find_verdict(first.folder, CheckSettings(run=second.id)).is_rollback
    with pytest.raises(ModelError, match="no whole run 'typo'"):
        faults(first, run="typo")
