"""Deploys two scaled variants to moto, which runs the packaged function that waits between their registrations."""

from steadyserve import Endpoint, Variant
from tests.support.cdk.building import model
from tests.support.moto.assemblies import deploy


def test_the_wait_runs_between_the_two_registrations(emptied_moto, stack, tmp_path):
    variants = [Variant(name, model=model(stack, name), instance_type="ml.c5.xlarge") for name in "AB"]
    both = Endpoint(stack, "Endpoint", variants=variants)
    for name in "AB":
        both.variant(name).auto_scale(min_capacity=2, max_capacity=8).scale_on_cpu(percent=70)
    stack.node.root.synth()
    kinds = [event["ResourceType"].rpartition("::")[2] for event in deploy(emptied_moto, tmp_path / "out")]
    order = [kind for kind in kinds if kind in ("Endpoint", "ScalableTarget", "SteadyserveSettled")]
    assert order == ["Endpoint", "ScalableTarget", "SteadyserveSettled", "ScalableTarget"]
