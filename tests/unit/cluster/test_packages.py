"""Which packages a node is given."""

import pytest

from dku_ray_ml.cluster import packages


def node_with(monkeypatch, build, version):
    """What `installed` finds on a node that has this build, and our other packages."""
    real = packages.version_of
    with monkeypatch.context() as patch:
        patch.setattr(
            packages, "version_of", lambda name: version * (name == build) if "xgboost" in name else real(name)
        )
        return packages.installed()


@pytest.mark.parametrize("build", ["xgboost", "xgboost-cu12", "xgboost-cu13"])
@pytest.mark.parametrize("may_install", [True, False])
def test_a_gpu_node_with_the_heads_version_keeps_its_build(build, may_install, monkeypatch):
    there = node_with(monkeypatch, build, packages.installed()["xgboost"][1])

    assert packages.Packages(may_install, [], "", True, []).for_worker(there, "a node", False) is None


@pytest.mark.parametrize(
    ("build", "needs_cuda", "given"),
    [("xgboost-cu12", True, "xgboost-cu12"), ("xgboost-cpu", True, "xgboost"), ("xgboost-cpu", False, "xgboost-cpu")],
)
def test_another_version_is_replaced_by_the_same_build_if_that_serves(build, needs_cuda, given, monkeypatch):
    there = node_with(monkeypatch, build, "3.0.0.1")

    environment = packages.Packages(True, [], "", needs_cuda, []).for_worker(there, "a node", False)

    assert f"{given}=={packages.installed()['xgboost'][1]}" in environment["pip"]["packages"]


def test_a_node_with_another_boto3_is_left_as_it_is():
    there = packages.installed() | {"boto3": ("boto3", "1.36.0")}

    assert packages.Packages(True, [], "", False, []).for_worker(there, "a node", False) is None


@pytest.mark.parametrize("its_own", [{}, {"boto3": ("boto3", "1.20.0")}])
def test_a_node_that_lacks_boto3_may_take_any_release_that_its_index_has(its_own):
    there = {name: found for name, found in packages.installed().items() if name != "boto3"} | its_own

    wanted = packages.Packages(True, [], "", False, []).for_worker(there, "a node", False)["pip"]["packages"]

    assert [line for line in wanted if "boto3" in line] == ["boto3>=1.36"]
    assert f"numpy=={there['numpy'][1]}" in wanted


def test_only_a_ludwig_job_gives_its_workers_ludwig():
    there = {name: found for name, found in packages.installed().items() if name != "ludwig"}
    with_it = there | {"ludwig": ("ludwig", "0.17.10")}
    adding, as_it_is = (packages.Packages(may, [], "", False, [], needs_ludwig=True) for may in (True, False))

    assert "ludwig==0.17.10" in adding.for_worker(there, "a node", True)["pip"]["packages"]
    assert adding.for_worker(with_it, "a node", False) is as_it_is.for_worker(with_it, "a node", False) is None
    assert packages.Packages(True, [], "", False, []).for_worker(there, "a node", False) is None
    with pytest.raises(packages.PackagesError, match=r"lacks ludwig==0\.17\.10"):
        as_it_is.for_worker(there, "a node", False)
