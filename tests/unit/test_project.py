"""What is declared once must agree everywhere."""

import graphlib
import json
import re
import socket
import subprocess
import sys
from collections import Counter
from importlib import metadata
from types import SimpleNamespace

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


def shown(**values):
    """The train form's fields, given what was changed in it. Its conditions are read as Python."""
    form = json.loads((ROOT / "custom-recipes/ray-ml-train/recipe.json").read_text())["params"]
    model = SimpleNamespace(**{param["name"]: param.get("defaultValue") for param in form if "name" in param} | values)

    def is_shown(param):
        condition = param.get("visibilityCondition", "True").replace("&&", "and").replace("||", "or")
        condition = re.sub(r"(model\.\w+)\.length", r"len(\1)", condition)
        return eval(condition, {"model": model, "null": None, "true": True, "false": False})

    return [param["name"] for param in form if "name" in param and is_shown(param)]


def test_a_new_recipe_shows_what_to_leave_out_and_the_hold_out_and_folds_the_rest():
    fields = [name for name in shown() if not name.startswith("show_")]

    assert fields == "cluster target effort exclude split time_column split_by validation_fraction".split()
    assert set(shown(show_metrics=True)) - set(shown()) == {"metrics", "segments", "folds"}


def test_a_folded_setting_that_was_changed_stays_in_sight():
    changed = {"features": ["age"], "weight": "w", "promote": "always", "refit": False, "resume": False, "folds": 3}

    assert set(shown(**changed, text=[], exposure="")) - set(shown()) == changed.keys()


def test_what_the_effort_chooses_is_hidden_unless_the_user_sets_it():
    chosen = {"rounds", "max_depth", "learning_rate"}
    every_other_switch = {name: True for name in shown() if name.startswith("show_") and name != "show_manual"}

    assert not chosen & set(shown(**every_other_switch))
    assert chosen <= set(shown(effort="manual")) & set(shown(show_manual=True))
    assert chosen & set(shown(max_depth=0)) == {"max_depth"}


@pytest.mark.parametrize("command", ["train", "score", "evaluate", "doctor"])
def test_help_fits_a_screen_with_examples_that_parse_and_help_all_has_every_flag(command, capsys):
    def printed(option):
        with pytest.raises(SystemExit):
            parse_arguments([command, option])
        return capsys.readouterr().out

    short, full = printed("--help"), printed("--help-all")

    assert len(short.splitlines()) <= 24
    assert max(map(len, short.splitlines())) <= 80
    assert set(re.findall(r"--[a-z-]+", short)) < set(re.findall(r"--[a-z-]+", full))
    examples = re.findall(r"^  dku-ray (.+)", short, re.MULTILINE)
    assert {parse_arguments(example.split())[0] for example in examples} == {command}
    headings = re.findall(r"^\w.*:$", full, re.MULTILINE)
    assert len(headings) == len(set(headings))


def test_dir_lists_the_public_names():
    assert {"train", "score", "evaluate", "load_model"} <= set(dir(dku_ray_ml))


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
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"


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


def test_a_free_port_stays_free_until_its_service_binds_it():
    ports = set(free_ports(800))
    assert len(ports) == 800
    for _ in range(1000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in ports
    socket.create_server(("127.0.0.1", min(ports))).close()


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
