import pytest

from scripts import generate_instance_types
from steadyserve_control.spec import instance_types


def test_the_table_is_what_the_script_writes():
    assert generate_instance_types.TABLE.read_text() == generate_instance_types.render()


@pytest.mark.parametrize(
    ("name", "vcpus", "gpus", "arm", "local_storage"),
    [
        ("ml.c5.xlarge", 4, 0, False, False),
        ("ml.c4.8xlarge", 36, 0, False, False),
        ("ml.g5.16xlarge", 64, 1, False, True),
        ("ml.g5.12xlarge", 48, 4, False, True),
        ("ml.m6gd.large", 2, 0, True, True),
        pytest.param("ml.p3.2xlarge", None, None, False, False, id="offered, but with no counts"),
        pytest.param("ml.c9gd.large", None, 0, True, True, id="too new: Arm with disks"),
        pytest.param("ml.g9.xlarge", None, None, False, True, id="too new: GPUs"),
    ],
)
def test_hardware(name, vcpus, gpus, arm, local_storage):
    found = instance_types.describe(name)
    assert (found.vcpus, found.gpus, found.arm, found.local_storage) == (vcpus, gpus, arm, local_storage)


def test_a_familys_name_alone_agrees_with_ec2(monkeypatch):
    """The rules for a type that is too new, tried on every type that is not."""
    known = [instance_types.describe(name) for name in instance_types.names("hosting")]
    monkeypatch.setattr(instance_types, "_table", dict)
    for row in known:
        guess = instance_types.describe(row.name)
        assert (guess.has_gpu, guess.arm, guess.local_storage) == (row.has_gpu, row.arm, row.local_storage), row.name


@pytest.mark.parametrize("name", ["c5.xlarge", "ml.c5", "ml.c5.xlarg", "ML.C5.XLARGE", ""])
def test_other_text_is_no_type(name):
    assert instance_types.describe(name) is None
