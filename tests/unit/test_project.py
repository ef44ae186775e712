"""What is declared once must agree everywhere."""

import graphlib
import json
import re
import subprocess
import sys
from collections import Counter
from importlib import metadata

import grimp
import pytest
from packaging.requirements import Requirement

import dku_ray_ml
from dku_ray_ml.cli import main
from dku_ray_ml.cli.arguments import flag, parse_arguments
from dku_ray_ml.cluster.packages import _unmet, installed
from dku_ray_ml.cluster.script_packages import _pairs_badly
from dku_ray_ml.errors import Problems
from dku_ray_ml.launch.processes import free_ports
from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.settings import ScoreSettings, TrainSettings
from tests.support.parts import ROOT
from tests.support.tables import customers, write
from tools.generate import generated

XGBOOST_SETTINGS = {"rounds": 7, "max_depth": 3, "learning_rate": 0.2, "early_stopping_rounds": 5, "trials": 4}
XGBOOST_SETTINGS |= {"refit": True, "xgboost_params": {"alpha": 0}, "engine": "native"}


def test_forms_docs_and_the_code_env_follow_from_the_declarations():
    stale = [path for path, content in generated().items() if (ROOT / path).read_text(encoding="utf-8") != content]

    assert not stale, "run `make generate`"


@pytest.mark.parametrize(
    ("command", "kind"), [("train a b", TrainSettings), ("score a b c", ScoreSettings), ("train a b", Cluster)]
)
def test_each_flag_sets_its_setting(command, kind):
    for name, form in kind.forms().items():
        default = kind.model_fields[name].default
        if form.is_flag and name != "ca_certificate":
            default = {"refit": False, "threshold": 0.3}[name] if default is None else default
            words, expected = {bool: ([], True), dict: (["k=v"], {"k": "v"}), list: (["a", "b"], ["a", "b"])}.get(
                type(default), ([str(default)], default)
            )
            values = parse_arguments([*command.split(), flag(name), *words])[1]
            assert getattr(kind.read({name: values[name]}, Problems()), name) == expected


def test_a_new_recipe_shows_the_cluster_the_target_the_effort_and_switches():
    form = json.loads((ROOT / "custom-recipes/ray-ml-train/recipe.json").read_text())["params"]
    conditions = {param["name"]: param.get("visibilityCondition", "") for param in form if "name" in param}

    shown = [name for name, condition in conditions.items() if "model.show_" not in condition]

    assert shown == ["cluster", "target", "effort", "show_more", "show_advanced"]
    assert [param["defaultValue"] for param in form if param.get("name") in shown[2:]] == ["standard", False, False]


@pytest.mark.parametrize(
    ("given", "effort"),
    [
        ({}, "standard"),
        ({"seed": 3, "time_column": "day", "budget_minutes": 5}, "standard"),
        ({"effort": "best", "rounds": 7}, "best"),
        *[({name: value}, "standard") for name, value in XGBOOST_SETTINGS.items()],
        ({"engine": "xgboost_ray"}, "manual"),
    ],
)
def test_no_setting_changes_the_effort_but_the_engine_that_has_only_one(given, effort):
    assert TrainSettings.read({"target": "y", **given}, Problems()).effort == effort


def test_the_clusters_packages_are_among_the_projects():
    needed = (ROOT / "python-lib/dku_ray_ml/cluster/requirements.txt").read_text().split()

    assert set(map(Requirement, needed)) <= set(map(Requirement, metadata.requires("dku-ray-ml")))


def test_the_plugin_has_the_packages_version():
    assert json.loads((ROOT / "plugin.json").read_text())["version"] == dku_ray_ml.__version__


def test_the_descriptors_have_no_known_fault(shared):
    assert (
        subprocess.check_output([sys.executable, shared / "tools/check-plugin", ROOT], text=True).strip()
        == "0 descriptor faults"
    )


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_exit_status_tells_bad_input_from_other_failures(train, tmp_path, capsys):
    command = [
        "train",
        str(write(tmp_path / "a.parquet", customers(200))),
        str(tmp_path / "out"),
        "--rounds",
        "1",
        "--target",
    ]

    assert main([*command, "churn"]) == 0
    assert main([*command, "chrun"]) == 2
    assert main([*command, "churn", "--address", "http://127.0.0.1:9"]) == 1
    assert "Did you mean 'churn'?" in capsys.readouterr().err


def test_no_port_is_given_twice():
    assert len({port for _ in range(400) for port in free_ports(2)}) == 800


@pytest.mark.parametrize(
    ("numpy", "pyarrow", "is_usable"), [("1.26", "25", True), ("1.26", "27", False), ("2.4", "27", True)]
)
def test_a_pyarrow_that_cannot_be_imported_is_never_installed_or_used(numpy, pyarrow, is_usable):
    there = installed() | {"numpy": ("numpy", numpy), "pyarrow": ("pyarrow", pyarrow)}

    assert (_unmet(there) == []) == is_usable
    assert _pairs_badly([f"numpy=={numpy}", f"pyarrow=={pyarrow}"]) != is_usable
    assert "pyarrow<26" in (ROOT / "code-env/python/spec/requirements.txt").read_text()


def test_no_folder_holds_more_than_twenty_modules_and_no_import_goes_in_a_circle():
    graph = grimp.build_graph("dku_ray_ml", exclude_type_checking_imports=True, cache_dir=None)

    order = graphlib.TopologicalSorter(
        {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    )

    assert len(list(order.static_order())) == len(graph.modules)
    assert max(Counter(path.parent for path in ROOT.glob("python-lib/**/*.py")).values()) <= 20
