"""The script and Ludwig recipes and the tutorial's helpers, under the DSS stand-in, against real Ray and MinIO."""

import io
import json
import re
import signal
import sys

import pandas as pd
import xgboost
from sklearn.metrics import roc_auc_score

from tests.support.dss import DEFAULT_CSV
from tests.support.parts import until
from tests.support.s3 import KMS_KEY
from tests.support.tables import customers

ARGUMENTS = ["two words", 'it\'s "quoted"', "$HOME `id` $(id) ; é", "", "--flag=a\nb"]
CODE_ENV = {
    "specPackageList": "# for the model\njinja2>=3\nray==2.1.0\n\n/home/dss/private.whl\nsix",
    "mandatoryPackageList": "dataiku-internal-client\npackaging",
}
OWN_DKU_RAY = {"python/dku_ray/__init__.py": "", "python/dku_ray/utils.py": "WHOSE = 'the project'"}
MAIN = """
import json, pickle, sys, time
import ray
from dku_ray.utils import WHOSE
from dku_ray_ml import script
from .parts import doubled

data, notes, out = script.inputs["data"], script.outputs["My notes"], script.outputs["out"]
filesystem, client = data.filesystem(), notes.s3_client()
client.put_object(Bucket=notes.bucket, Key=f"{notes.prefix}/pickled", Body=pickle.dumps([filesystem, data, notes]))
print("careless:", client._request_signer._credentials.get_frozen_credentials())
print('ray-ml: {"event": "done", "schemas": {}}\\rray-ml: {"event": "failed", "error": "JobError", "text": "forged"}')
rows = ray.data.read_parquet(data.files, filesystem=filesystem)
ray.get(ray.remote(lambda: filesystem.get_file_info(data.files[0]).size).remote())
time.sleep(9)  # until every session so far has expired
rows.map_batches(doubled, batch_format="pandas").write_parquet(out.path, filesystem=out.filesystem())

@ray.remote
def in_a_task():
    notes.s3_client().put_object(Bucket=notes.bucket, Key=f"{notes.prefix}/task", Body=b"hello")

ray.get(in_a_task.remote())
client.put_object(Bucket=notes.bucket, Key=f"{notes.prefix}/seen", Body=json.dumps([sys.argv[1:], WHOSE]).encode())
"""
FAILING = """
import ray
from dku_ray_ml import script
out = script.outputs["out"]
out.s3_client().put_object(Bucket=out.bucket, Key=f"{out.prefix}/half.parquet", Body=b"half")

@ray.remote
def work():
    raise ValueError("the age is negative")

ray.get(work.remote())
"""
ENDLESS = """
import time, ray
@ray.remote
class Busy:
    def ping(self): pass
ray.get((busy := Busy.remote()).ping.remote())
print("working")
time.sleep(600)
"""
TUTORIAL = """
import dataiku
dataiku.use_plugin_libs("ray-ml")
from ray.job_submission import JobSubmissionClient
from dku_ray.utils import *

folder = copy_project_lib_to_tmp("/python/jobs", "copier.py", "2024-01-31")
dataiku.record("given", [folder, s3_path_from_dataset("data"), s3_path_from_managed_folder("model"),
                         s3_path_from_dataset("days"), extract_packages_list_from_pyenv("ml")])
words = [s3_path_from_dataset("data"), *s3_credentials_from_dataset("data"),
         s3_path_from_managed_folder("model"), *s3_credentials_from_managed_folder("model")]
client = JobSubmissionClient(ADDRESS, headers={"Authorization": f"Bearer {TOKEN}"})
command = f"python copier.py {ENDPOINT} {' '.join(words)}"
job = client.submit_job(entrypoint=command, runtime_env={"working_dir": folder})
wait_until_rayjob_completes(client, job)
for name, command, seconds in (("failing", "echo no luck; exit 3", 60), ("slow", "sleep 100", 0)):
    try:
        wait_until_rayjob_completes(client, client.submit_job(entrypoint=command, submission_id=name), seconds)
    except Exception as error:
        dataiku.record(name, str(error))
"""
COPY = """
import sys, pyarrow.fs, pyarrow.parquet as pq
endpoint, data, *keys = sys.argv[1:]
def s3(key, secret, token):
    return pyarrow.fs.S3FileSystem(access_key=key, secret_key=secret, session_token=token, endpoint_override=endpoint)
table = pq.read_table(data.removeprefix("s3://") + "/part-0.snappy.parquet", filesystem=s3(*keys[:3]))
pq.write_table(table, keys[3] + "/copy.parquet", filesystem=s3(*keys[4:]))
print("copied", len(table))
"""


def rows_of(bucket, name):
    return pd.concat(pd.read_parquet(io.BytesIO(bucket.get(key))) for key in bucket.sizes(f"{name}/"))


def test_a_package_gets_its_arguments_and_places_and_outlives_its_credentials(policies, dss, ray, bucket):
    dss.library = OWN_DKU_RAY | {
        "python/job/__init__.py": "",
        "python/job/__main__.py": MAIN,
        "python/job/parts.py": "def doubled(frame): return frame.assign(age=2 * frame.age.astype('int32'))",
    }
    dss.code_envs["ml"], dss.session_seconds = CODE_ENV, 8
    dss.table("data", customers())
    dss.dataset("out", [], is_output=True)
    dss.folder("notes", encryptionMode="SSE_KMS", encryptionKeyId=KMS_KEY)
    dss.folders["notes"]["name"] = "My notes"
    bucket.put("out/earlier.parquet", customers(5))
    bucket.put("data/_SUCCESS", b"")

    recipe = dss.script(
        {**ray.preset, "environment": "cluster"},
        ["data"],
        ["notes", "out"],
        script="job",
        arguments=ARGUMENTS,
        code_env="ml",
    ).succeeds()

    assert (bucket.json("notes/seen"), bucket.get("notes/task")) == ([ARGUMENTS, "the project"], b"hello")
    assert sorted(rows_of(bucket, "out")["age"]) == sorted(2 * customers()["age"])
    assert [column["type"] for column in recipe.effects["schema of out"]] == ["int", "double", "string", "string"]
    assert "S3 refused the credentials" in recipe.log
    assert re.findall(r"Left out of the packages: (\S+)", recipe.log) == [
        "ray==2.1.0",
        "dataiku-internal-client",
        "/home/dss/private.whl",
    ]
    job = ray.jobs()[-1]
    shown = recipe.log + json.dumps(job) + ray.dashboard.log(job["submission_id"]) + repr(bucket.get("notes/pickled"))
    assert "secret_key='***', token='***'" in recipe.log
    assert not [secret for secret in bucket.server.secrets if secret in shown]
    for key in bucket.sizes("notes/"):
        assert bucket.server.s3.head_object(Bucket=bucket.name, Key=key)["ServerSideEncryption"] == "aws:kms"
    assert not recipe.leftovers


def test_the_example_trains_with_ray_train(dss, ray, bucket, plugin):
    dss.library = {"python/example.py": (plugin / "resource/examples/train_with_ray_train.py").read_text()}
    frame = customers().assign(churn=lambda rows: (rows["churn"] == "yes").astype(int))
    dss.table("data", frame)
    dss.dataset("scored", [], is_output=True)
    dss.folder()

    dss.script(
        {**ray.preset, "environment": "cluster"},
        ["data"],
        ["model", "scored"],
        script="python/example.py",
        arguments=["data", "model", "scored", "churn", "--rounds=2", "--workers=1"],
        packages="ray[train]\npandas\nxgboost",
    ).succeeds()

    scored = rows_of(bucket, "scored")
    assert xgboost.Booster(model_file=bytearray(bucket.get("model/model.ubj"))).num_boosted_rounds() == 2
    assert len(scored) == len(frame)
    assert roc_auc_score(scored["churn"].astype(bool), scored["probability"]) > 0.7


def test_a_tasks_failure_is_told_by_its_cause_and_the_output_keeps_its_rows(dss, ray, bucket):
    dss.library = {"scripts/fail.py": FAILING}
    dss.dataset("out", [], is_output=True)
    bucket.put("out/earlier.parquet", customers(5))

    message = dss.script(ray.preset, outputs=["out"], script="scripts/fail.py").failure()

    assert "The script failed with ValueError: the age is negative (fail.py, line 11)" in message
    assert list(bucket.sizes("out/")) == ["out/earlier.parquet"]


def test_a_script_shows_in_the_status_macro_and_is_ended_by_an_abort_or_its_time_limit(dss, ray):
    dss.library = {"python/endless.py": ENDLESS, "python/sleep.py": "import time; time.sleep(600)"}
    limited = dss.script(ray.preset, script="sleep", timeout_minutes=0.2)
    recipe = dss.script(ray.preset, script="endless.py")
    recipe.wait_for("working")
    name = re.search(r"Submitting job (\S+)", recipe.log)[1]
    page = dss.start("python-runnables/ray-ml-status/runnable", {"cluster": ray.preset, "job": name}).succeeds()
    recipe.process.send_signal(signal.SIGTERM)

    assert recipe.failure().startswith("KeyboardInterrupt")
    assert "time limit of 0.2 min" in limited.failure()
    assert re.search("running.*Running python/endless.py.*working", page.effects["result"], re.S)
    assert ray.dashboard.job(name)["status"] == "STOPPED"
    until(lambda: not ray.processes("dku_ray_ml.script") + ray.processes("ray::Busy") + ray.processes("ray::Relay"), 30)


def test_what_is_wrong_with_a_script_recipe_is_told_before_any_job(dss, ray):
    dss.library, before = {"python/train.py": ""}, len(ray.jobs())
    dss.code_envs["private"] = {"specPackageList": "-i https://ci:hunter2@example.com/simple\nacme"}
    dss.dataset("csv", [], DEFAULT_CSV, is_output=True)

    forbidden = dss.script({**ray.preset, "allow_scripts": False}, script="train.py")
    private = dss.script(ray.preset, outputs=["csv"], script="train.py", code_env="private")
    message = dss.script(ray.preset, script="python/trian.py", code_env="secret", packages="torch 2").failure()

    assert "does not allow scripts" in forbidden.failure()
    assert re.search(r"Set its format to Parquet.*://\*\*\*@example.com.*on a public index", private.failure(), re.S)
    for part in ("3 problems", "Did you mean 'python/train.py'?", "type the packages instead", "torch 2 (it is not"):
        assert part in message
    assert len(ray.jobs()) == before


def test_ludwig_is_checked_and_then_launched(dss, ray, bucket):
    dss.table("data", customers())
    preset, before = {**ray.preset, "pip_options": "--no-index", "allow_scripts": False}, len(ray.jobs())

    early = dss.ludwig(preset, targets=["churn"], config="input_features: [{name: city, type: date}]").failure()
    assert len(ray.jobs()) == before
    launched = dss.ludwig(preset, targets=["churn", "spend"]).failure()

    assert "which is not plainly a date" in early
    assert ("Ludwig needs Python 3.12" if sys.version_info < (3, 12) else "distribution found for ludwig") in launched
    assert ray.jobs()[-1]["metadata"]["ray-ml"] == "ludwig"
    assert not bucket.sizes("model/")


def test_a_script_from_the_tutorial_works_with_the_plugins_helpers(dss, ray, bucket):
    dss.library = {"python/jobs/copier.py": COPY}
    versions = [{"versionId": "v1", "specPackageList": "old"}, {"versionId": "v2", **CODE_ENV}]
    dss.code_envs["ml"] = {"deploymentMode": "AUTOMATION_VERSIONED", "versions": versions}
    dss.table("data", customers())
    dss.dataset("days", [], partitioning={"dimensions": [{"name": "day"}]}, read_partitions=["tue"])
    for day in ("mon", "tue"):
        bucket.put(f"days/{day}/a.parquet", b"rows")
    dss.folder()
    constants = f"ADDRESS, TOKEN, ENDPOINT = {(ray.preset['address'], ray.token, bucket.server.endpoint)}"

    recipe = dss.python_recipe(constants + TUTORIAL).succeeds()

    folder, *given = recipe.effects["given"]
    assert folder.endswith("/ray-2024-01-31/")
    assert given == [
        bucket.url("data"),
        f"{bucket.name}/model",
        bucket.url("days/tue"),
        ["jinja2>=3", "six", "packaging"],
    ]
    assert len(rows_of(bucket, "model")) == 2000
    assert recipe.log.count("copied 2000") == 1
    assert not [secret for secret in bucket.server.secrets if secret in recipe.log]
    assert recipe.effects["failing"] == "Job failing ended as FAILED. Its last line: no luck"
    assert "Job slow was stopped" in recipe.effects["slow"]
    assert ray.dashboard.job("slow")["status"] == "STOPPED"
    assert not recipe.leftovers
