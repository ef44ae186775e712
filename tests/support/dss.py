"""The backend of the DSS stand-in: it answers the real `dataikuapi`, and runs components from the plugin's zip."""

import base64
import json
import os
import re
import subprocess
import sys
import zipfile
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from .parts import ROOT, until
from .proxy import QuietHandler, serving
from .s3 import READING, WRITING

RELEASED = json.loads((ROOT / "tests/fixtures/release-0.1.json").read_text())
PROJECT = "SALES"
# A preset for tests of a recipe's own logic. Its job runs on threads in the recipe, in a third of the time.
ON_THREADS = {"address": "http://127.0.0.1:9"}
DEFAULT_CSV = {
    "style": "excel",
    "separator": "\t",
    "quoteChar": '"',
    "escapeChar": "\\",
    "charset": "utf8",
    "compress": "gz",
    "parseHeaderRow": False,
}


def schema_of(frame):
    kinds = {"i": "bigint", "f": "double", "b": "boolean", "M": "date"}
    arrays = [name for name, column in frame.items() if len(column) and isinstance(column.iloc[0], list)]
    return [
        {"name": name, "type": "array" if name in arrays else kinds.get(column.dtype.kind, "string")}
        for name, column in frame.items()
    ]


def _tree(paths):
    below = {}
    for name, _, rest in (path.partition("/") for path in paths):
        below.setdefault(name, []).extend([rest] if rest else [])
    return [{"name": name} | ({"children": _tree(rest)} if rest else {}) for name, rest in below.items()]


class Component:
    """A running recipe, macro or step."""

    def __init__(self, process, folder):
        self.process, self._folder = process, folder

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def effects(self):
        """What it told DSS, by kind."""
        path = self._folder / "effects.json"
        return json.loads(path.read_text()) if path.exists() else {}

    @property
    def leftovers(self):
        return list((self._folder / "tmp").iterdir())

    def wait_for(self, pattern, seconds=90):
        until(lambda: re.search(pattern, self.log) or self.process.poll() is not None, seconds)
        assert re.search(pattern, self.log), self.log

    def succeeds(self):
        assert self.process.wait(500) == 0, self.log
        return self

    def failure(self):
        assert self.process.wait(500) != 0, self.log
        assert "error" in self.effects, self.log
        return self.effects["error"]


class Dss:
    def __init__(self, bucket, plugin, folder):
        self.bucket, self.plugin, self._folder = bucket, plugin, folder
        self.url, self.node, self.project = "", "design", PROJECT
        self.endpoint, self.session_seconds = bucket.server.endpoint, 3600
        self.connections, self.datasets, self.folders, self.saved_models = {}, {}, {}, {}
        self.library, self.code_envs, self.clusters, self.project_settings = {}, {}, {}, {}
        self.recipes, self.evaluation_stores = {}, {}
        self.refuses_imports, self.python = False, sys.executable
        self.started = []

    def connection(self, name, actions, **params):
        """Each dataset and folder has a connection of its own, whose role reaches only its prefix."""
        self.connections[name] = {"actions": actions, "is_readable": True, "sessions": 0, "params": params}

    def dataset(self, name, schema, csv=None, is_output=False, **config):
        self.connection(name, WRITING if is_output else READING)
        self.datasets[name] = {
            "type": "S3",
            "managed": True,
            "formatType": "csv" if csv else "parquet",
            "formatParams": csv or {},
            "schema": {"columns": schema},
            "params": {"connection": name, "path": "/${projectKey}/" + name},
            "partitioning": {"dimensions": []},
            **config,
        }

    def table(self, name, frame):
        self.bucket.put(f"{name}/part-0.snappy.parquet", frame)
        self.dataset(name, schema_of(frame))

    def sql(self, name, schema, text="", **config):
        """Only DSS can read it. `text` is its stream, or a stream by partition."""
        stream = text if isinstance(text, dict) else {"NP": text}
        self.dataset(name, schema, type="PostgreSQL", formatType=None, stream=stream, **config)

    def folder(self, name="model", kind="S3", **params):
        self.connection(name, WRITING, **params)
        self.folders[name] = {
            "type": kind,
            "params": {"connection": name, "path": "/${projectKey}/${odbId}"},
            "partitioning": {"dimensions": []},
        }

    def train(self, preset, inputs=None, outputs=None, effort="manual", **config):
        """With no search and no refit unless a test asks for them, since they take several times as long."""
        if not self.folders:
            self.folder()
        roles = {"inputs": inputs or {"train": "data"}, "outputs": {"model": "model", **(outputs or {})}}
        config = {"cluster": preset, "effort": effort, "refit": "false" if effort == "manual" else "auto"} | config
        return self.start("custom-recipes/ray-ml-train/recipe", config, **roles)

    def script(self, preset, inputs=(), outputs=(), **config):
        roles = {"inputs": {"inputs": list(inputs)}, "outputs": {"outputs": list(outputs)}}
        return self.start("custom-recipes/ray-ml-script/recipe", {"cluster": preset, **config}, **roles)

    def ludwig(self, preset, inputs=None, **config):
        if not self.folders:
            self.folder()
        roles = {"inputs": inputs or {"train": "data"}, "outputs": {"model": "model"}}
        return self.start("custom-recipes/ray-ml-ludwig/recipe", {"cluster": preset, **config}, **roles)

    def python_recipe(self, code):
        """A user's own, which does not have the plugin on its path."""
        (script := self._folder / f"recipe-{len(self.started)}.py").write_text(code)
        return self._run(script, [], {"plugin_libs": {"ray-ml": str(self.plugin / "python-lib")}})

    def start(self, component, config, **state):
        """Runs a component with the form's defaults, as DSS hands them over: integers are floats."""
        params = json.loads((self.plugin / f"{component}.json").read_text())["params"]
        assert config.keys() <= {param.get("name") for param in params}, "not in the form"
        config = {param["name"]: param["defaultValue"] for param in params if "defaultValue" in param} | config
        config = {name: float(value) if type(value) is int else value for name, value in config.items()}
        return self._run(self.plugin / f"{component}.py", [self.plugin / "python-lib"], state | {"config": config})

    def choices(self, component, config, **inputs):
        """What a form's lists offer, as labels by value, for each parameter that asks Python."""
        form = json.loads((self.plugin / f"{component}.json").read_text())
        asked = [param["name"] for param in form["params"] if param.get("getChoicesFromPython")]
        roles = [{"role": role, "fullName": f"{self.project}.{name}"} for role, name in inputs.items()]
        state = {"config": config, "asked": asked, "roles": roles}
        done = self._run(self.plugin / "resource" / form["paramsPythonSetup"], [self.plugin / "python-lib"], state)
        assert "ray" not in done.succeeds().effects["modules"]
        lists = zip(asked, done.effects["result"], strict=True)
        return {name: {choice["value"]: choice["label"] for choice in offered} for name, offered in lists}

    def start_saved(self, component, config, **state):
        """Runs one with the config that release 0.1 saved, which lacks every later parameter."""
        saved = {name: value for name, value in RELEASED["configs"][component].items() if value is not None}
        return self._run(
            self.plugin / f"{component}.py", [self.plugin / "python-lib"], state | {"config": saved | config}
        )

    def _run(self, script, libraries, state):
        folder = self._folder / f"component-{len(self.started)}"
        (folder / "tmp").mkdir(parents=True)
        for path, content in self.library.items():  # the project's modules come first, as they may in DSS
            (folder / "lib" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "lib" / path).write_text(content)
        state |= {
            "is_on_threads": state.get("config", {}).get("cluster", {}).get("address") == ON_THREADS["address"],
            "project": self.project,
            "url": self.url,
            "datasets": self.datasets,
            "folders": self.folders,
            "bucket": self.bucket.name,
            "s3": {"endpoint_url": self.bucket.server.endpoint, **self.bucket.server.keys},
        }
        (folder / "state.json").write_text(json.dumps(state))
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AWS_ACCESS", "AWS_SECRET", "AWS_ENDPOINT"))
        }
        environment["PYTHONPATH"] = os.pathsep.join(
            map(str, [ROOT / "tests/standin", folder / "lib/python", *libraries])
        )
        environment["TMPDIR"] = str(folder / "tmp")
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [self.python, "-m", "host", script],
                cwd=folder,
                env=environment,
                stdout=log,
                stderr=log,
            )
        self.started.append(process)
        return Component(process, folder)

    def handler(self):
        dss = self

        class Handler(QuietHandler):
            def answer(self, body):
                url = urlsplit(self.path)
                try:
                    status, reply = (
                        200,
                        dss._route(
                            self.command, url.path.removeprefix("/dip/publicapi"), dict(parse_qsl(url.query)), body
                        ),
                    )
                except (KeyError, PermissionError) as error:
                    status, reply = 403, {"errorType": type(error).__name__, "message": str(error)}
                self.reply(status, json.dumps(reply).encode())

        return Handler

    def _route(self, method, path, query, body):
        match path.strip("/").split("/"):
            case ["connections", name, "info"]:
                return self._connection_info(name)
            case ["projects", project, *_] if project != self.project:
                raise PermissionError(f"You may not read the project {project}")
            case ["projects", _, "managedfolders", name]:
                return self.folders[name]
            case ["projects", _, "savedmodels", *rest]:
                return self._saved_model_route(method, rest, query, body)
            case ["projects", _, "recipes", name]:
                if method == "PUT":
                    self.recipes[name] = json.loads(body)["recipe"]
                return {"recipe": self.recipes[name]}
            case ["projects", _, "evaluationstores", id, "evaluations"]:
                return self.evaluation_stores[id].append(json.loads(body)) or {}
            case ["projects", _, "evaluationstores", id, "actions", "runChecks"]:
                failed = {"check": {"meta": {"label": "enough rows"}}, "value": {"outcome": "ERROR", "message": "few"}}
                return {"results": self.evaluation_stores[id] and [failed]}
            case ["projects", _, "libraries", "contents"]:
                return _tree(self.library)
            case ["projects", _, "libraries", "contents", "", *parts] if query == {"dataEncoding": "base64"}:
                return {"data": base64.b64encode(self.library[unquote("/".join(parts))].encode()).decode()}
            case ["admin", "code-envs", "PYTHON", name]:
                return self.code_envs[name]
            case ["admin", "code-envs", "PYTHON", name, _, "version"]:
                return {"version": self.code_envs[name]["versions"][-1]["versionId"]}
            case ["projects", _, "settings"]:
                return {"settings": self.project_settings}
            case ["admin", "clusters", name]:
                return self.clusters[name]
            case ["instance-info"]:
                return {"nodeId": self.node}
            case ["auth", "info"]:
                return {"authIdentifier": "analyst"}
        raise KeyError(path)

    def _connection_info(self, name):
        connection = self.connections[name]
        if not connection["is_readable"]:
            raise PermissionError("You may not read this connection's details")
        connection["sessions"] += 1
        params = {
            "credentialsMode": "STS_ASSUME_ROLE",
            "regionOrEndpoint": self.endpoint,
            "usePathMode": True,
            **connection["params"],
        }
        info = {"type": "EC2", "credentialsMode": "GLOBAL", "params": params, "resolvedParams": None}
        if params["credentialsMode"] == "STS_ASSUME_ROLE" and connection["actions"]:
            info["resolvedAWSCredential"] = self.bucket.server.assume_role(
                self.bucket.name, name, connection["actions"], self.session_seconds
            )
        return info

    def _saved_model_route(self, method, parts, query, body):
        match method, parts:
            case "GET", []:
                return [{"id": id, "name": model["name"]} for id, model in self.saved_models.items()]
            case "POST", []:
                self.saved_models[id := f"sm{len(self.saved_models)}"] = {
                    **json.loads(body),
                    "versions": {},
                    "active": None,
                }
                return {"id": id}
        model = self.saved_models[parts[0]]
        match method, parts[1:]:
            case "GET", []:
                return {
                    "id": parts[0],
                    "savedModelType": model["savedModelType"],
                    "miniTask": {"predictionType": model["predictionType"]},
                }
            case "GET", ["versions"]:
                return [{"id": id, "active": id == model["active"]} for id in model["versions"]]
            case "POST", ["versions", id]:
                if re.search(r"[-\s]", id):
                    raise PermissionError("A version id takes no dash or whitespace")
                if self.refuses_imports:
                    raise PermissionError("No module named 'mlflow'")
                self.bucket.get(f"{query['folderRef'].partition('.')[2]}/{query['path'].strip('/')}/MLmodel")
                model["versions"][id] = {"import": query, "metadata": {}}
                model["active"] = id if query["setActive"] == "True" else model["active"]
            case "POST", ["versions", id, "actions", "setActive"]:
                model["active"] = model["versions"][id] and id
            case "GET", ["versions", id, "external-ml", "metadata"]:
                return model["versions"][id]["metadata"]
            case "PUT", ["versions", id, "external-ml", "metadata"]:
                metadata = model["versions"][id]["metadata"] = json.loads(body)
                if metadata["targetColumnName"] in [feature["name"] for feature in metadata["features"]]:
                    raise PermissionError("The target is not a feature")
            case "POST", ["versions", id, "external-ml", "actions", "evaluate"]:
                model["versions"][id]["evaluation"] = json.loads(body) | query
            case _:
                raise KeyError(parts)
        return {}


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    """The zip of `make plugin`, unpacked."""
    folder = tmp_path_factory.mktemp("plugin")
    subprocess.run(["make", "plugin", f"DIST={folder}"], cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("dss-plugin-ray-ml-*.zip"))) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


@pytest.fixture
def dss(bucket, plugin, tmp_path):
    backend = Dss(bucket, plugin, tmp_path)
    with serving(backend.handler()) as backend.url:
        yield backend
        for process in backend.started:
            process.kill()
            process.wait()
