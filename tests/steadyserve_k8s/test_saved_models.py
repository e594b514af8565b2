"""The chart at synthesis, and its script in a pod, judge a version as the constructs do."""

import pytest

from tests.support.files import write_files
from tests.support.kubernetes.charts import manifests
from tests.support.kubernetes.local_pod import LocalPod
from tests.support.saved_models import CASES, CUT_SHORT, TFLITE_CASES, expecting

TFLITE = {"server_flags": {"prefer_tflite_model": True}}
BOTH = [
    *(pytest.param({}, *case.values, id=case.id) for case in (*CASES, *CUT_SHORT)),
    *(pytest.param(TFLITE, *case.values, id=case.id) for case in TFLITE_CASES),
    pytest.param({}, {"saved_model.pbtxt": b"meta_graphs {}"}, None, id="a graph as text, which AWS's image skips"),
]


@pytest.mark.parametrize(("settings", "files", "complaint"), BOTH)
def test_a_local_folder(tmp_path, settings, files, complaint):
    write_files(tmp_path / "1", files)
    with expecting(complaint):
        manifests(model_path=tmp_path, **settings)


@pytest.mark.parametrize(("settings", "files", "complaint"), BOTH)
def test_the_wait_in_a_pod(tmp_path, settings, files, complaint):
    pod = LocalPod(manifests(model_path="pvc://store/ranker", wait_timeout_s=0, **settings), tmp_path)
    write_files(pod.base_paths[0] / "1", files)
    assert pod.run("wait-for-claim") == (1 if complaint else 0)
    assert complaint in pod.log("wait-for-claim") if complaint else pod.log("wait-for-claim") == ""


@pytest.mark.parametrize(("target", "message"), [("..", "links back"), ("nowhere", "broken link")])
def test_a_bad_link_in_a_local_folder_is_refused(tmp_path, target, message):
    write_files(tmp_path / "1", {"saved_model.pb": b"graph", "assets/a": b""})
    (tmp_path / "1" / "assets" / "link").symlink_to(target)
    with pytest.raises(ValueError, match=message):
        manifests(model_path=tmp_path)
