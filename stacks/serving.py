"""The default stack: one TensorFlow model on an autoscaled endpoint."""

from pathlib import Path
from typing import Any

from aws_cdk import CfnOutput, Stack
from constructs import Construct

from stacks.context import Context
from steadyserve import Endpoint, LatencyGoal, Scaling, TensorFlowModel
from steadyserve_control.spec.built_in_policies import TARGET_POLICIES
from steadyserve_control.spec.checks import check_number

EMBEDDED_MODEL = Path(__file__).parent / "half_plus_three"
# Fixed, so that an upgrade of the package does not replace a live model. A test holds that its image is patched.
FRAMEWORK_VERSION = "2.20"

_KEYS_OF_POLICY = {
    "tracking": ("target_invocations", "target_cpu", "target_gpu"),
    **dict.fromkeys(TARGET_POLICIES, ("target",)),
    "latency": ("latency_ms", "latency_percent"),
}
_POLICY_KEYS = tuple(dict.fromkeys(key for keys in _KEYS_OF_POLICY.values() for key in keys))
KEYS = (
    "model_data",
    "framework_version",
    "entry_point",
    "source_dir",
    "instance_type",
    "endpoint_name",
    "min_capacity",
    "max_capacity",
    "policy",
    *_POLICY_KEYS,
)


class ServingStack(Stack):
    """Serves the embedded model, y = x / 2 + 3, or the one that the context names."""

    def __init__(self, scope: Construct, id: str, **props: Any) -> None:
        super().__init__(scope, id, **props)
        context = Context(self)
        model = TensorFlowModel(
            self,
            "Model",
            model_data=context.text("model_data", str(EMBEDDED_MODEL)),
            framework_version=context.text("framework_version", FRAMEWORK_VERSION),
            entry_point=context.optional_text("entry_point"),
            source_dir=context.optional_text("source_dir"),
        )
        self.endpoint = Endpoint(
            self,
            "Endpoint",
            model=model,
            instance_type=context.text("instance_type", "ml.c5.large"),
            endpoint_name=context.optional_text("endpoint_name"),
        )
        policy = context.choice("policy", *_KEYS_OF_POLICY, "off")
        min_capacity = context.count("min_capacity", 1)
        # New accounts may run only a few instances in all.
        max_capacity = context.count("max_capacity", max(2, min_capacity))
        scaling = self.endpoint.auto_scale(
            min_capacity=min_capacity, max_capacity=max_capacity, enabled=policy != "off"
        )
        if policy != "off":
            _refuse_unused(context, policy)
        if policy == "tracking":
            _track(scaling, context)
        elif policy == "latency":
            scaling.scale_with(_latency_goal(context))
        elif policy != "off":
            scaling.scale_with(TARGET_POLICIES[policy].kind(target=context.number("target", 4)))

        name = self.endpoint.endpoint_name
        CfnOutput(self, "EndpointName", value=name)
        CfnOutput(
            self,
            "InvokeCommand",
            value=f"""steadyserve invoke {name} '{{"instances": [1, 2, 5]}}' --region {self.region}""",
        )


def _track(scaling: Scaling, context: Context) -> None:
    with context.blaming("target_invocations"):
        scaling.scale_on_invocations(per_minute=context.number("target_invocations", 600))
    with context.blaming("target_cpu"):
        scaling.scale_on_cpu(percent=context.number("target_cpu", 70))
    if context.has("target_gpu"):
        with context.blaming("target_gpu"):
            scaling.scale_on_gpu(percent=context.number("target_gpu", 70))


def _latency_goal(context: Context) -> LatencyGoal:
    if not context.has("latency_ms"):
        raise ValueError("context policy=latency needs the latency to keep; add it, such as -c latency_ms=300")
    milliseconds = context.number("latency_ms", 300)
    check_number("context latency_ms", milliseconds, above=0)
    with context.blaming("latency_ms"):
        goal = LatencyGoal(seconds=milliseconds / 1000)
    with context.blaming("latency_percent"):
        return LatencyGoal(seconds=goal.seconds, percent=context.number("latency_percent", goal.percent))


def _refuse_unused(context: Context, policy: str) -> None:
    used = _KEYS_OF_POLICY[policy]
    for key in _POLICY_KEYS:
        if key not in used and context.has(key):
            owners = " or ".join(name for name, keys in _KEYS_OF_POLICY.items() if key in keys)
            raise ValueError(
                f"context {key} has no effect with policy={policy}; use {' or '.join(used)}, or policy={owners}"
            )
