"""The wait for a gs:// model, run with the real rclone and BusyBox, as in its image, against a stand-in for GCS."""

import json
from urllib.parse import quote

import pytest

from tests.integration.kubernetes import programs
from tests.support.json_server import serving_json
from tests.support.kubernetes.charts import manifests
from tests.support.kubernetes.local_pod import WHOLE_VERSION, LocalPod, eventually
from tests.support.saved_models import CUT_SHORT, REAL

FOLDER = """team a/it's "$(x)\""""
CONTENT = b"an object holds a VarHandleOp by default"


class Gcs:
    """Hands out a token, and lists one bucket for whoever shows it."""

    def __init__(self):
        self.keys, self.contents = [], {}

    def answer(self, path, query, headers):
        if path == "/token":
            return {"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}
        if headers["Authorization"] != "Bearer granted":
            return None
        if path == "/content":
            first, _, last = headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            return self.contents.get(query["key"], CONTENT)[int(first) : int(last) + 1 if last else None]
        if (key := path.removeprefix("/storage/v1/b/models/o/")) in self.keys:
            return self.describe(key)
        if path != "/storage/v1/b/models/o":
            return None
        prefix = query.get("prefix", "")
        keys = [key for key in self.keys if key.startswith(prefix)]
        nested = [key for key in keys if query.get("delimiter") and "/" in key.removeprefix(prefix)]
        return {
            "prefixes": sorted({f"{prefix}{key.removeprefix(prefix).partition('/')[0]}/" for key in nested}),
            "items": [self.describe(key) for key in keys if key not in nested],
        }

    def describe(self, key):
        size, link = str(len(self.contents.get(key, CONTENT))), f"http://{self.host}/content?key={quote(key)}"
        return {"name": key, "size": size, "updated": "2026-01-01T00:00:00Z", "mediaLink": link}


@pytest.fixture
def gcs():
    gcs = Gcs()
    with serving_json(gcs.answer) as port:
        gcs.host = f"127.0.0.1:{port}"
        yield gcs


def pod_for(gcs, folder, **settings):
    path = folder / "bin"
    path.mkdir()
    (path / "rclone").symlink_to(programs.storage_clients() / "rclone")
    for program in programs.run(programs.busybox(), "--list").split():
        (path / program).symlink_to(programs.busybox())
    key = {
        "type": "service_account",
        "client_email": "reader@example.com",
        "private_key": programs.run("openssl", "genrsa", "2048"),
        "token_uri": f"http://{gcs.host}/token",
    }
    env = {"RCLONE_GCS_ENDPOINT": f"http://{gcs.host}/storage/v1/", "GCE_METADATA_HOST": gcs.host}
    found = manifests(model_path=f"gs://models/{FOLDER}", credentials_secret="bucket", env=env, **settings)
    secrets = {"bucket": {"key.json": json.dumps(key)}}
    return LocalPod(found, folder / "pod", secrets=secrets, path=str(path), shell=path / "sh")


def test_the_wait_ends_when_a_late_version_is_whole(gcs, tmp_path):
    *early, late = (f"{FOLDER}/12/{path}" for path in WHOLE_VERSION)
    pod = pod_for(gcs, tmp_path)
    with pod.running("wait-for-gcs") as process:
        eventually(lambda: "has no numbered version folder" in pod.log("wait-for-gcs"), seconds=60)
        gcs.keys += early
        eventually(lambda: "12 has no variables/variables.data-*" in pod.log("wait-for-gcs"), seconds=60)
        gcs.keys.append(late)
        assert process.wait(timeout=60) == 0


def test_the_deadline_ends_the_wait_and_names_the_path(gcs, tmp_path):
    gcs.keys = [f"{FOLDER}/7/{path}" for path in WHOLE_VERSION]
    pod = pod_for(gcs, tmp_path, wait_timeout_s=1, version_labels={"stable": 7, "canary": 8})
    assert pod.run("wait-for-gcs") == 1
    assert pod.log("wait-for-gcs").splitlines()[-1] == f"gave up after 1 s: gs://models/{FOLDER} has no version 8"


def test_a_graph_that_came_without_its_variables_is_waited_for(gcs, tmp_path):
    gcs.keys = [f"{FOLDER}/7/saved_model.pb"]
    pod = pod_for(gcs, tmp_path, wait_timeout_s=0)
    assert pod.run("wait-for-gcs") == 1
    assert pod.log("wait-for-gcs").endswith("/7 has no variables/variables.index\n")


@pytest.mark.parametrize(("files", "cut"), [pytest.param(REAL, None, id="whole"), *CUT_SHORT[1::2]])
def test_a_file_that_is_cut_short_is_waited_for(gcs, tmp_path, files, cut):
    gcs.contents = {f"{FOLDER}/7/{name}": content for name, content in files.items()}
    gcs.keys = list(gcs.contents)
    pod = pod_for(gcs, tmp_path, wait_timeout_s=0)
    assert pod.run("wait-for-gcs") == (1 if cut else 0)
    assert pod.log("wait-for-gcs").endswith(f"/7 has only a part of {cut}\n" if cut else "")
