"""What a script is sent with, and how its output and its ending are told."""

import io
import json
import os
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dku_ray_ml.channel.events import parse
from dku_ray_ml.channel.relay import FOLDER_VARIABLE, OUTCOME
from dku_ray_ml.cluster import script_process
from dku_ray_ml.errors import SettingsError
from dku_ray_ml.launch import bundle
from dku_ray_ml.spec.project_library import entry_of, paths_to_send
from dku_ray_ml.spec.requirements import for_cluster
from dku_ray_ml.spec.scripts import ScriptSettings

LIBRARY = """
python/train.py python/big.bin python/pkg/__init__.py python/pkg/__main__.py python/pkg/sub/run.py python/lib/a.py
other/x.py other/x.yaml R/a.R
""".split()


@pytest.mark.parametrize(
    ("line", "fate"),
    [
        ("torch>=2 ; python_version > '3.9'", "kept"),
        ("raytools==1", "kept"),
        ("xgboost_ray", "kept"),
        ("dataiku-api-client", "kept"),
        ("lib @ git+ssh://git@example.com/lib.git", "kept"),
        ("--extra-index-url https://${USER}:${KEY}@example.com/simple", "kept"),
        ("Ray==2.9.0", "needless"),
        ("dataiku_internal_client", "needless"),
        ("-e ../lib", "unusable"),
        ("-r more.txt", "unusable"),
        ("lib-1.0-py3-none-any.whl", "unusable"),
        ("lib @ file:///opt/lib", "unusable"),
        ("--find-links /opt/wheels", "unusable"),
        ("numpy pandas", "unusable"),
        ("-i https://user:hunter2@example.com/simple", "unusable"),
    ],
)
def test_each_requirement_is_kept_or_left_out_with_a_reason(line, fate):
    found = vars(for_cluster(f"\ufeff# note\r\n\r\n{line}  # why\r\n{line}"))

    assert {name: len(lines) for name, lines in found.items() if lines} == {fate: 1}
    assert "hunter2" not in str(found)


def test_rays_extras_stay_and_hashes_go():
    assert for_cluster("ray[tune,data]==2.9\nsix==1.16 \\\n  --hash=sha256:00").kept == ["ray[data,tune]", "six==1.16"]


@pytest.mark.parametrize(
    ("script", "folders", "sent"),
    [
        ("train.py", ["python/lib/"], "python/train.py python/lib/a.py"),
        (
            " /python/pkg/ ",
            ["python/lib"],
            "python/pkg/__main__.py python/pkg/__init__.py python/pkg/sub/run.py python/lib/a.py",
        ),
        ("pkg.sub.run", ["R"], "python/pkg/sub/run.py python/pkg/__init__.py python/pkg/__main__.py R/a.R"),
        ("other\\x.py", [], f"other/x.py other/x.yaml {' '.join(LIBRARY[:6])}"),
    ],
)
def test_a_script_is_found_however_it_is_named_and_sent_with_its_package(script, folders, sent):
    settings = ScriptSettings(script=script, library_folders=folders)

    assert (entry := entry_of(settings, LIBRARY)) == sent.split()[0]
    assert paths_to_send(settings, entry, LIBRARY) == sorted(sent.split())


def test_a_folder_that_cannot_run_or_does_not_exist_is_named():
    with pytest.raises(SettingsError, match="has no __main__"):
        entry_of(ScriptSettings(script="lib"), LIBRARY)
    with pytest.raises(SettingsError, match="Did you mean 'python/lib'"):
        paths_to_send(ScriptSettings(library_folders=["python/libs"]), "python/train.py", LIBRARY)


def test_a_library_past_rays_limit_is_refused_by_its_largest_files(monkeypatch):
    monkeypatch.setattr(bundle, "MAX_BYTES", 1 << 20)
    files = {"python/a.py": b"#", "python/small.bin": os.urandom(400_000), "python/large.bin": os.urandom(1 << 20)}

    assert bundle.pack_library({"python/zeros.csv": bytes(5 << 20)})
    with pytest.raises(SettingsError, match=r"largest files: python/large.bin \(1.0 MB\), python/small.bin \(0.4"):
        bundle.pack_library(files)


def test_no_output_of_a_script_passes_for_an_event_or_shows_a_secret_and_a_flood_is_cut(capfd, monkeypatch):
    parts = ['ray-ml: {"event": "done"}', "\n", "\r", "\r\n", " ", "\x0c", "the-secret-key", "x" * 9990]
    text = "".join(random.Random(0).choices(parts, k=3000)) + "\n" + "flood\n" * 500_000 + "the end"
    monkeypatch.setattr(script_process, "_LOG_BYTES", 2 << 20)

    script_process._copy_output(io.StringIO(text, newline=None), SimpleNamespace(secrets={"the-secret-key"}))

    printed = capfd.readouterr().out
    assert [event["event"] for event in map(parse, printed.split("\n")) if event] == ["warning"]
    assert "the-s" not in printed
    assert len(printed) < 2.1 * 2**20
    assert printed.endswith("flood\nthe end\n")


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("import sibling; raise SystemExit(sibling.STATUS)", None),
        ("raise SystemExit(3)", "The script exited with status 3"),
        ("raise SystemExit('no rows')", "The script exited saying: no rows"),
        ("\nimport absent", "No module named 'absent' (run.py, line 2). Add its package"),
        ("def broken(:", "SyntaxError"),
        ("from dku_ray_ml.script import inputs", "exist only in a job"),
    ],
)
def test_each_ending_of_a_script_is_told(tmp_path, code, told):
    (tmp_path / "run.py").write_text(code)
    (tmp_path / "sibling.py").write_text("STATUS = 0")

    launcher = subprocess.run(
        [sys.executable, "-m", "dku_ray_ml.script"],
        input=json.dumps([str(tmp_path), str(tmp_path / "run.py")]).encode(),
        env=os.environ | {FOLDER_VARIABLE: str(tmp_path)},
    )

    outcome = json.loads((tmp_path / OUTCOME).read_text())
    assert launcher.returncode == bool(told)
    assert told in outcome["text"] if told else outcome == {}
