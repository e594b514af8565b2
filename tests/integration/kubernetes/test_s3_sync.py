"""The S3 containers' commands, run with the real AWS CLI against moto."""

import shutil
import uuid

import pytest

from steadyserve_k8s import Model, Versions
from tests.integration.kubernetes import programs
from tests.support.files import read_files
from tests.support.kubernetes.charts import manifests
from tests.support.kubernetes.local_pod import WHOLE_VERSION, LocalPod, eventually
from tests.support.moto.server import running_moto
from tests.support.saved_models import CASES

GRAPH, INDEX, DATA = WHOLE_VERSION
# All that the script may count on in the AWS CLI's image, which has had no `find` or `xargs` at times.
COREUTILS = ["cut", "date", "head", "mkdir", "mv", "od", "rm", "sleep", "sort", "tail", "timeout", "tr"]
IMAGE_PROGRAMS = [*COREUTILS, "awk", "grep", "sed"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_moto(tmp_path_factory.mktemp("moto")) as server:
        yield server


class Bucket:
    def __init__(self, server, folder):
        self.name, self._server, self._folder = f"b{uuid.uuid4().hex}", server, folder
        self.uri = f"s3://{self.name}"
        self.client = server.client("s3")
        self.client.create_bucket(Bucket=self.name)

    def upload(self, folder, files=WHOLE_VERSION):
        for path, content in files.items():
            self.client.put_object(Bucket=self.name, Key=f"{folder}/{path}", Body=content)

    def delete(self, folder):
        for path in WHOLE_VERSION:
            self.client.delete_object(Bucket=self.name, Key=f"{folder}/{path}")

    def pod(self, settle_s=0, **settings):
        path = self._folder / "bin"
        path.mkdir()
        (path / "aws").symlink_to(programs.storage_clients() / "aws")
        for program in IMAGE_PROGRAMS:
            (path / program).symlink_to(shutil.which(program))
        (path / "sh").symlink_to(shutil.which("bash"))
        model = {} if "models" in settings else {"model_path": f"{self.uri}/ranker"}
        env = {"STEADYSERVE_SETTLE_SECONDS": str(settle_s)}
        found = manifests(**{**model, **settings}, poll_s=1, credentials_secret="bucket", env=env)
        secrets = {"bucket": {"AWS_ENDPOINT_URL": self._server.url}}
        return LocalPod(found, self._folder / "pod", secrets=secrets, path=str(path), shell=path / "sh")


@pytest.fixture
def bucket(server, tmp_path):
    return Bucket(server, tmp_path)


def visible(base_path):
    """The version folders that the server would see."""
    return sorted(folder.name for folder in base_path.glob("[0-9]*"))


def test_a_version_that_arrives_late_and_in_pieces_is_never_seen_in_part(bucket):
    pod = bucket.pod()
    (base_path,) = pod.base_paths
    steps = [
        (GRAPH, "has no numbered version folder"),
        (INDEX, "ranker/1 has no variables/variables.index"),
        (DATA, "ranker/1 has no variables/variables.data-*"),
    ]
    with pod.running("copy-from-s3") as process:
        for next_file, complaint in steps:
            eventually(lambda complaint=complaint: complaint in pod.log("copy-from-s3"))
            assert visible(base_path) == []
            bucket.upload("ranker/1", {next_file: WHOLE_VERSION[next_file]})
        assert process.wait(timeout=120) == 0
    assert visible(base_path) == ["1"]
    assert read_files(base_path / "1") == WHOLE_VERSION


def test_a_file_that_lands_during_the_copy_starts_it_again(bucket):
    bucket.upload("ranker/1")
    pod = bucket.pod(settle_s=4)
    (base_path,) = pod.base_paths
    asset = {"assets/words.txt": b"words"}
    with pod.running("copy-from-s3") as process:
        eventually((base_path / ".incoming").exists)
        bucket.upload("ranker/1", asset)
        eventually(lambda: visible(base_path))
        assert read_files(base_path / "1") == WHOLE_VERSION | asset
        assert process.wait(timeout=120) == 0
    assert "ranker/1 is still being uploaded" in pod.log("copy-from-s3")


def test_the_sidecar_follows_a_release_and_a_rollback_and_outlasts_an_outage(bucket):
    bucket.upload("ranker/9")
    pod = bucket.pod()
    (base_path,) = pod.base_paths
    assert pod.run("copy-from-s3") == 0

    def shows(*versions):
        found = visible(base_path)
        assert found, "the server would have unloaded the model"
        return found == list(versions)

    with pod.running("follow-s3") as process:
        bucket.upload("ranker/10")
        eventually(lambda: shows("10"))
        assert read_files(base_path / "10") == WHOLE_VERSION

        bucket.delete("ranker/10")
        eventually(lambda: shows("9"))

        bucket.delete("ranker/9")
        eventually(lambda: "has no numbered version folder" in pod.log("follow-s3"))
        bucket.client.delete_bucket(Bucket=bucket.name)
        eventually(lambda: "could not be listed" in pod.log("follow-s3"))
        assert read_files(base_path / "9") == WHOLE_VERSION

        process.terminate()
        assert process.wait(timeout=60) == 143


def test_only_the_wanted_versions_of_each_model_are_copied(bucket):
    odd = """it's a "$(touch owned)" `x` *[é]"""
    for folder in (f"{odd}/1", f"{odd}/2", f"{odd}/3", f"{odd}/v4", f"{odd}-other/5", "00000007", "9"):
        bucket.upload(folder)
    bucket.upload(f"{odd}/4", {GRAPH: b"graph", INDEX: b"index", "variables/variables.data-00000-of-00002": b"half"})
    bucket.upload(f"{odd}/3", {"assets/": b""})  # The console's marker for an empty folder.
    models = [
        Model("newest", f"{bucket.uri}/{odd}/", versions=Versions.latest(2)),
        Model("pinned", bucket.uri, version_labels={"stable": 7}),
    ]
    pod = bucket.pod(models=models, wait_timeout_s=0)

    assert pod.run("copy-from-s3") == 0, pod.log("copy-from-s3")

    assert [visible(base_path) for base_path in pod.base_paths] == [["2", "3"], ["00000007"]]
    assert not list(pod.folder.rglob("owned"))


def test_a_ready_file_holds_a_version_back(bucket):
    bucket.upload("ranker/1", WHOLE_VERSION | {"_SUCCESS": b""})
    bucket.upload("ranker/2")
    pod = bucket.pod(ready_file="_SUCCESS")
    assert pod.run("copy-from-s3") == 0
    assert visible(*pod.base_paths) == ["1"]


def test_a_frozen_graph_needs_no_variables(bucket):
    bucket.upload("ranker/1", {GRAPH: b"constants only"})
    assert bucket.pod(wait_timeout_s=0).run("copy-from-s3") == 0


def test_the_deadline_ends_the_wait_and_names_the_path(bucket):
    bucket.upload("ranker/v0.1")
    pod = bucket.pod(wait_timeout_s=2)
    assert pod.run("copy-from-s3") == 1
    last_line = pod.log("copy-from-s3").splitlines()[-1]
    assert last_line.startswith(f"gave up after 2 s: {bucket.uri}/ranker has no numbered version folder")


@pytest.mark.parametrize(
    ("files", "complaint"), [case for case in CASES if any(word in case.id for word in ("empty", "variables", "asset"))]
)
def test_what_a_listing_or_a_copy_shows_is_judged_as_a_folder_is(bucket, files, complaint):
    bucket.upload("ranker/1", files)
    pod = bucket.pod(wait_timeout_s=0)
    assert pod.run("copy-from-s3") == (1 if complaint else 0)
    assert (complaint or "copied") in pod.log("copy-from-s3")
