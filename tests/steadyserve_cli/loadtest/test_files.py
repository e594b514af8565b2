"""The payloads that a load test reads, and the measurements that it writes."""

import json
from pathlib import Path

import pytest

from steadyserve_cli.loadtest.measurements import read_loadtest, write_loadtest
from steadyserve_cli.payloads import read_payloads
from tests.support.loadtests import paper_loadtest

JSON = "application/json"
LINES = '{"a": "x\u2028y"}\n\n[2]\n'
EACH = [('{"a": "x\u2028y"}'.encode(), JSON), (b"[2]", JSON)]


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("a.json", b'{\n"a": 1}', {}, [(b'{\n"a": 1}', JSON)]),
        ("a.jsonl", LINES.encode(), {}, EACH),
        ("A.NDJSON", LINES.replace("\n", "\r\n").encode("utf-16"), {}, EACH),
        ("a.jsonl", LINES.encode("utf-8-sig"), {"content_type": JSON}, EACH),
        ("a.json", LINES.encode(), {"each_line": True}, EACH),
        ("a.jsonl", b"1\n2\n", {"content_type": "application/jsonlines"}, [(b"1\n2\n", "application/jsonlines")]),
        ("a.csv", b"1,2\n3,4\n", {}, [(b"1,2\n3,4\n", "text/csv")]),
        ("a.csv", b"1,2\n3,4\n", {"each_line": True}, [(b"1,2", "text/csv"), (b"3,4", "text/csv")]),
    ],
)
def test_payloads(tmp_path, name, content, options, expected):
    (tmp_path / name).write_bytes(content)
    assert read_payloads(str(tmp_path / name), **{"content_type": None, "each_line": False} | options) == expected


def test_a_folder_holds_a_payload_in_each_file(tmp_path):
    for name in ("a.png", "b.jpg", ".DS_Store"):
        (tmp_path / name).write_bytes(b"\xff")
    assert read_payloads(str(tmp_path), None, each_line=False) == [(b"\xff", "image/png"), (b"\xff", "image/jpeg")]


@pytest.mark.parametrize(("content", "message"), [("1\n{\n", "line 2 of .*a.jsonl is not JSON"), ("\n", "is empty")])
def test_bad_lines_are_refused(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_payloads(str(tmp_path / "a.jsonl"), None, each_line=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_measurements_come_back_whole(tmp_path, encoding):
    test, path = paper_loadtest(price=0.2, instance_type="ml.c5.xlarge"), tmp_path / "test.json"
    write_loadtest(test, path)
    path.write_text(path.read_text(), encoding=encoding)
    assert read_loadtest(path) == test


def test_the_first_format_stays_readable():
    test = read_loadtest(Path(__file__).with_name("format_1.json"))
    assert (test.per_minute, test.goal.seconds, test.subject.instance_type) == (1200, 0.3, "ml.c5.xlarge")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda document: document.update(format=2), "has the format 2, not 1; upgrade"),
        (lambda document: document.pop("kind"), "is not a load test's file"),
        (lambda document: document.pop("steps"), "lacks 'steps'"),
        (lambda document: document.update(steps=[3]), "is damaged"),
        (lambda document: document["subject"].update(replicas=0), "replicas is 0"),
        (lambda document: document["subject"].update(price="cheap"), "price is 'cheap'"),
        (lambda document: document["steps"][0].update(mean_s=None), "mean_s is None"),
        (lambda document: document["steps"][0].update(per_second=float("nan")), "per_second is nan"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil, message):
    document = json.loads(json.dumps(paper_loadtest().to_json()))
    spoil(document)
    (tmp_path / "test.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        read_loadtest(tmp_path / "test.json")
