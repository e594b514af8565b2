"""One table of version folders. Every check of a SavedModel, in Python or in a pod's script, must agree with it."""

import re
from contextlib import nullcontext

import pytest

from tests.support.environment import ROOT
from tests.support.files import read_files

GRAPH, INDEX = "saved_model.pb", "variables/variables.index"
SHARDS = "variables/variables.data-"
SHARD = f"{SHARDS}00000-of-00001"
REAL = read_files(ROOT / "stacks" / "half_plus_three" / "1")
WITH_VARIABLES = {GRAPH: b"\x08\x01" + bytes(2**10) + b"VarHandleOp"}
WHOLE = {**WITH_VARIABLES, INDEX: b"index", SHARD: b"weights"}
TWO_SHARDS = {f"{SHARDS}0000{number}-of-00002": b"weights" for number in (0, 1)}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 12345\n"
LFS = "Git LFS pointer"

# Each row is the files, and what the complaint must name: `None` if they can serve.
CASES = [
    pytest.param(WHOLE, None, id="whole"),
    pytest.param(REAL, None, id="as TensorFlow wrote it"),
    pytest.param({GRAPH: b"a frozen graph"}, None, id="a graph with no variables"),
    pytest.param({**WITH_VARIABLES, INDEX: b"index", **TWO_SHARDS}, None, id="two shards"),
    pytest.param(
        {**WHOLE, "assets/it's a b.txt": b"see version https://git-lfs", "assets/none": b""}, None, id="assets"
    ),
    pytest.param({**WHOLE, GRAPH: b""}, GRAPH, id="an empty graph"),
    pytest.param({INDEX: b"index", **TWO_SHARDS}, GRAPH, id="no graph"),
    pytest.param({"model.tflite": b"lite"}, GRAPH, id="TFLite that nothing asks for"),
    pytest.param(WITH_VARIABLES, INDEX, id="a graph without its variables"),
    pytest.param({GRAPH: b"graph of a VariableV2"}, INDEX, id="the same from TensorFlow 1"),
    pytest.param({GRAPH: b"graph", **TWO_SHARDS}, INDEX, id="shards without their index"),
    pytest.param({**WHOLE, INDEX: b""}, INDEX, id="an empty index"),
    pytest.param({**WITH_VARIABLES, INDEX: b"index"}, SHARDS, id="an index without its shard"),
    pytest.param({**WHOLE, SHARD: b""}, SHARDS, id="an empty shard"),
    pytest.param(
        {**WITH_VARIABLES, INDEX: b"i", **TWO_SHARDS, f"{SHARDS}00001-of-00002": b""}, None, id="an idle shard"
    ),
    pytest.param({**WITH_VARIABLES, INDEX: b"i", f"{SHARDS}00001-of-00002": b"w"}, SHARDS, id="one shard of two"),
    pytest.param(
        {**WITH_VARIABLES, INDEX: b"i", f"{SHARDS}00000-of-00001.part": b"w"}, SHARDS, id="a shard on its way"
    ),
    pytest.param({GRAPH: POINTER}, LFS, id="a pointer for the graph"),
    pytest.param({**WHOLE, SHARD: POINTER}, LFS, id="a pointer for the weights"),
    pytest.param({**WHOLE, "assets/vocabulary.txt": POINTER}, LFS, id="a pointer for an asset"),
]
# These show only in a file's binary headers.
CUT_SHORT = [
    pytest.param({**REAL, name: REAL[name][:kept]}, name, id=f"{name} cut at {kept}")
    for name in (GRAPH, INDEX, SHARD)
    for kept in (100, -1)
]
# The same for a server with the flag prefer_tflite_model.
TFLITE_CASES = [
    pytest.param({"model.tflite": b"lite"}, None, id="TFLite alone"),
    pytest.param({"model.tflite": b"lite", **WITH_VARIABLES}, None, id="TFLite wins"),
    pytest.param(WHOLE, None, id="no TFLite"),
    pytest.param({**WHOLE, "model.tflite": b""}, "model.tflite", id="empty TFLite"),
    pytest.param({"model.tflite": POINTER}, LFS, id="a pointer for TFLite"),
]


def as_version(files, number=1):
    return {f"{number}/{name}": content for name, content in files.items()}


def expecting(complaint):
    """A context in which the check must pass, or complain as the table says."""
    return nullcontext() if complaint is None else pytest.raises(ValueError, match=re.escape(complaint))
