import pytest

from steadyserve_control.aws.sagemaker import component_counts, variant_counts

POOLS = [
    {"InstanceType": "ml.g5.xlarge", "CurrentInstanceCount": 2},
    {"InstanceType": "ml.g6.xlarge", "CurrentInstanceCount": 1},
]


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ({"CurrentInstanceCount": 2, "DesiredInstanceCount": 5}, (2, 5)),
        ({"CurrentInstanceCount": 2}, (2, 2)),
        ({"DesiredInstanceCount": 5}, (0, 5)),
        ({}, (None, None)),
        ({"InstancePools": POOLS, "DesiredInstanceCount": 4}, (3, 4)),
        pytest.param({"InstancePools": [*POOLS, {"InstanceType": "ml.g6e.xlarge"}]}, (3, 3), id="an unused pool"),
        pytest.param({"InstancePools": POOLS, "CurrentInstanceCount": 3}, (3, 3), id="pools are not counted twice"),
        ({"CurrentServerlessConfig": {"ProvisionedConcurrency": 2}}, (2, 2)),
    ],
)
def test_a_variants_counts(summary, expected):
    assert variant_counts(summary) == expected


def test_a_component_that_is_being_created_has_no_counts():
    assert component_counts({}) == (None, None)
    assert component_counts({"RuntimeConfig": {"DesiredCopyCount": 2}}) == (0, 2)
