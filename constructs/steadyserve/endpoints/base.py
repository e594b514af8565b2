"""What every endpoint offers, whether this app creates it or not."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import jsii
from aws_cdk import Duration, Resource
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sagemaker as sagemaker
from aws_cdk.interfaces.aws_sagemaker import EndpointReference
from constructs import Construct

from steadyserve.checks import known_to_differ, warn
from steadyserve.endpoints.scalable import Scalable, ServingUnit
from steadyserve.monitoring.monitoring import Monitoring
from steadyserve.options import explain_keywords, keywords
from steadyserve.permissions import Permission, attach_policy, explain
from steadyserve.services import logs, sns
from steadyserve.synthesis import StackState
from steadyserve_control.spec.kinds import Kind

DEFAULT_VARIANT = "AllTraffic"


class Invocable(Resource, Scalable):
    """Something that callers invoke and that `monitor` watches: an endpoint, or an imported component."""

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self._units: list[ServingUnit] = []
        self._execution_roles: list[iam.IRole] = []

    def grant_invoke(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow requests to this endpoint or component, and to no other."""
        return self._grant(grantee, self._invoke_permissions())

    @explain_keywords()
    def monitor(
        self,
        *,
        topic: sns.ITopic | None = None,
        error_percent: float | None = 1,
        rejected_percent: float | None = None,
        stream_error_percent: float | Literal["auto"] | None = "auto",
        latency: Duration | None = None,
        first_chunk_latency: Duration | None = None,
        at_maximum_for: Duration | Literal["auto"] | None = "auto",
        oldest_request: Duration | Literal["auto"] | None = "auto",
        failed_requests: float | None = 1,
        controller_alarms: bool = True,
        log_retention: logs.RetentionDays | Literal["auto"] | None = "auto",
        failure_events: bool = True,
    ) -> Monitoring:
        """Add a dashboard, alarms to an SNS topic, and a retention for the logs. A limit of `None` means no alarm.

        Args:
            topic: Where alarms go; by default a new topic. CloudWatch is allowed to publish to it and use its key.
            error_percent: The share of requests that may end in a server error.
            rejected_percent: The share that may be rejected with a 4XX status.
            stream_error_percent: The share that may break off in mid-stream. `"auto"` is `error_percent` for a model
                that is known to stream, and no alarm for any other.
            latency: The limit for the model's p99 latency (the mean, if asynchronous).
            first_chunk_latency: The limit for the p99 time until a stream's first chunk.
            at_maximum_for: How long capacity may be at its maximum; `"auto"` is 15 minutes.
            oldest_request: How long an asynchronous request may wait; `"auto"` is 3 hours.
            failed_requests: How many asynchronous requests must fail in a minute for an alarm.
            controller_alarms: Whether the topic also hears of the controller behind `scale_with`.
            log_retention: `"auto"` is that of the stack's `CompanyRules`, or else one month. It leaves an imported
                endpoint's logs alone, as `None` does.
            failure_events: Whether the topic also hears that the endpoint has failed, or a change was rolled back.
        """
        if self.node.try_find_child("Monitoring"):
            raise ValueError(f"monitor() was already called for {self.node.path}; keep one call")
        return Monitoring(
            self, "Monitoring", units=self._units, execution_roles=self._execution_roles, **keywords(locals())
        )

    def _invoke_permissions(self) -> list[Permission]:
        subject = self._units[0].subject
        # The streaming call is authorised by InvokeEndpoint too.
        action = "sagemaker:InvokeEndpointAsync" if subject.kind is Kind.ASYNC else "sagemaker:InvokeEndpoint"
        return [Permission((action,), (*subject.endpoint_arns, *subject.component_arns))]

    def _grant(self, grantee: iam.IGrantable, permissions: Sequence[Permission]) -> iam.Grant:
        principal = grantee.grant_principal
        for role in self._execution_roles:
            if principal is role:
                # The model waits for the role's own policy, so that policy cannot wait for the endpoint.
                count = sum(child.node.id.startswith("SelfInvoke") for child in self.node.children)
                grantee = attach_policy(self, f"SelfInvoke{count or ''}", [role], [])
        grants = []
        for permission in permissions:
            grants.append(
                iam.Grant.add_to_principal(
                    grantee=grantee, actions=list(permission.actions), resource_arns=list(permission.resources)
                )
            )
            if isinstance(holder := grantee if isinstance(grantee, iam.Policy) else principal, Construct):
                explain(holder, permission)
        combined = reduce(iam.Grant.combine, grants)
        if not combined.success or known_to_differ(principal.principal_account, StackState.of(self).account):
            warn(
                self,
                "grantCannotWork",
                f"grant_invoke cannot let {_describe(principal)} in: an endpoint has no resource policy, so only an "
                "identity of its own account can call it. Grant to a role in this account, and let the caller assume "
                "that role.",
            )
        return combined


@jsii.implements(sagemaker.IEndpoint)
class BaseEndpoint(Invocable):
    """An endpoint. With one variant, `auto_scale` and `metric_*` act on that; with more, go through `variant`."""

    _shadow: ServingUnit | None = None

    # The CDK's own constructs see only properties, not plain attributes.
    @property
    def endpoint_name(self) -> str:
        """The name, as a token if this app creates the endpoint."""
        return self._endpoint_name

    @endpoint_name.setter
    def endpoint_name(self, name: str) -> None:
        self._endpoint_name = name

    @property
    def endpoint_arn(self) -> str:
        """The ARN, as a token."""
        return self._endpoint_arn

    @endpoint_arn.setter
    def endpoint_arn(self, arn: str) -> None:
        self._endpoint_arn = arn

    @property
    def endpoint_ref(self) -> EndpointReference:
        """What the CDK's constructs take in place of the endpoint itself."""
        return EndpointReference(endpoint_arn=self.endpoint_arn)

    def variant(self, name: str) -> ServingUnit:
        """One variant, with its own `auto_scale` and `metric_*`."""
        for unit in self._units:
            if unit.name == name:
                return unit
        raise ValueError(f"{self.node.path} has no variant {name!r}; use one of {self._names()}")

    def _unit(self) -> ServingUnit:
        if sum(unit is not self._shadow for unit in self._units) != 1:
            raise ValueError(f"{self.node.path} has the variants {self._names()}; choose one with .variant(name)")
        return self._units[0]

    def _names(self) -> str:
        return ", ".join(repr(unit.name) for unit in self._units)


def _describe(principal: iam.IPrincipal) -> str:
    if isinstance(principal, Construct):
        return principal.node.path
    return ", ".join(name for names in principal.policy_fragment.principal_json.values() for name in names)
