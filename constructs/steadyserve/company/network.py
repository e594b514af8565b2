"""Where functions and containers attach to a VPC, and what must exist there before they can call AWS."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

from aws_cdk import Stack
from constructs import Construct

from steadyserve.checks import check_resource, warn
from steadyserve.permissions import Permission
from steadyserve.services import ec2
from steadyserve.synthesis import StackState

JOIN_VPC = Permission(
    (
        "ec2:AssignPrivateIpAddresses",
        "ec2:CreateNetworkInterface",
        "ec2:DeleteNetworkInterface",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSubnets",
        "ec2:UnassignPrivateIpAddresses",
    ),
    ("*",),
    "Lambda requires these on all resources, to create the function's network interfaces.",
)
_SELECTORS = ("availability_zones", "one_per_az", "subnet_filters", "subnet_group_name", "subnets", "subnet_type")
_MAX_SUBNETS = 16
_MAX_SECURITY_GROUPS = 5


def check_placement(
    vpc: ec2.IVpc | None, subnets: ec2.SubnetSelection | None, security_groups: Sequence[ec2.ISecurityGroup] | None
) -> None:
    """Refuse what neither Lambda nor SageMaker takes."""
    check_resource("vpc", vpc, "ec2.IVpc")
    check_resource("vpc_subnets", subnets, "ec2.SubnetSelection")
    if vpc is None:
        if subnets is not None or security_groups is not None:
            raise ValueError("vpc_subnets or security_groups is given, but vpc is not; give vpc too")
        return
    if security_groups is not None:
        if not isinstance(security_groups, Sequence) or isinstance(security_groups, str):
            raise ValueError(f"security_groups is {security_groups!r}; give a list of ec2.ISecurityGroup")
        for group in security_groups:
            check_resource("an entry of security_groups", group, "ec2.ISecurityGroup")
        if not 1 <= len(security_groups) <= _MAX_SECURITY_GROUPS:
            raise ValueError(
                f"security_groups has {len(security_groups)} entries; give 1 to {_MAX_SECURITY_GROUPS}, or none at all"
            )
    selected = select_subnets(vpc, subnets)
    if not selected.is_pending_lookup and len(selected.subnet_ids) > _MAX_SUBNETS:
        raise ValueError(f"vpc_subnets selects {len(selected.subnet_ids)} subnets; select at most {_MAX_SUBNETS}")


def select_subnets(vpc: ec2.IVpc, subnets: ec2.SubnetSelection | None) -> ec2.SelectedSubnets:
    return vpc.select_subnets(**{name: getattr(subnets, name, None) for name in _SELECTORS})


def check_function_subnets(vpc: ec2.IVpc, subnets: ec2.SubnetSelection | None) -> None:
    selected = select_subnets(vpc, subnets)
    if not selected.is_pending_lookup and (selected.has_public or not selected.subnet_ids):
        raise ValueError(
            f"vpc_subnets selects {'public' if selected.has_public else 'no'} subnets; select private or isolated "
            "ones, since a Lambda function gets no public address"
        )


class FunctionNetwork:
    """Subnets and security groups. Functions that share them also share their network interfaces."""

    def __init__(
        self,
        scope: Construct,
        vpc: ec2.IVpc,
        subnets: ec2.SubnetSelection | None,
        security_groups: Sequence[ec2.ISecurityGroup] | None,
    ) -> None:
        self.vpc, self.subnets = vpc, subnets
        self.security_groups = list(security_groups or [ec2.SecurityGroup(scope, "SecurityGroup", vpc=vpc)])
        self.selected = select_subnets(vpc, subnets)

    def precede(self, function: Construct, services: Collection[str]) -> None:
        """Create `function` after its way to these services, and delete it before.

        A custom resource whose way is missing cannot even report that, and the stack waits for it. `services` may
        grow until synthesis, and the VPC's endpoints may be declared until then.
        """
        function.node.add_dependency(self.selected.internet_connectivity_established, *self.security_groups)
        StackState.of(function).at_synth(lambda: self._follow_endpoints(function, services))

    def _follow_endpoints(self, function: Construct, services: Collection[str]) -> None:
        isolated = {subnet.subnet_id for subnet in self.vpc.isolated_subnets}
        cut_off = [subnet for subnet in self.selected.subnets if subnet.subnet_id in isolated]
        missing = []
        for service in sorted(services):
            found = endpoints_for(function, self.vpc, service)
            for endpoint in found:
                # The CDK's construct also holds the security group, whose rules let the function in.
                owner = endpoint.node.scope
                groups = owner.connections.security_groups if isinstance(owner, ec2.InterfaceVpcEndpoint) else []
                function.node.add_dependency(endpoint, *groups)
            if not serve_all(found, cut_off):
                missing.append(service)
        if missing and not self.selected.is_pending_lookup:
            warn(
                function,
                "missingVpcEndpoints",
                f"This function is in isolated subnets, and this app declares no VPC endpoint there for "
                f"{', '.join(missing)}. Make sure that the VPC has them: without, its calls time out.",
            )


def endpoints_for(scope: Construct, vpc: ec2.IVpc, service: str) -> list[ec2.CfnVPCEndpoint]:
    """The VPC's endpoints for a service that `scope` can wait for. Call it at synthesis, when all are declared."""
    stack_state = StackState.of(scope)
    declared = stack_state.once((endpoints_for, vpc.node.path), lambda: _declared_endpoints(stack_state.stack, vpc))
    return [endpoint for endpoint, name in declared if f'.{service}"' in name]


def _declared_endpoints(own: Stack, vpc: ec2.IVpc) -> list[tuple[ec2.CfnVPCEndpoint, str]]:
    """Each comes with its service's name as JSON, since that may hold the region as a reference."""
    resolve = vpc.stack.resolve
    return [
        (endpoint, json.dumps(resolve(endpoint.service_name)))
        for stack in dict.fromkeys((vpc.stack, own))
        if own not in stack.dependencies
        for endpoint in stack.node.find_all()
        if isinstance(endpoint, ec2.CfnVPCEndpoint) and resolve(endpoint.vpc_id) == resolve(vpc.vpc_id)
    ]


def serve_all(endpoints: Sequence[ec2.CfnVPCEndpoint], subnets: Sequence[ec2.ISubnet]) -> bool:
    """Whether each subnet reaches the service, under its usual name, through one of these."""
    return all(any(_serves(endpoint, subnet) for endpoint in endpoints) for subnet in subnets)


def _serves(endpoint: ec2.CfnVPCEndpoint, subnet: ec2.ISubnet) -> bool:
    if endpoint.vpc_endpoint_type == "Interface":
        return bool(endpoint.private_dns_enabled)
    resolve = endpoint.stack.resolve
    return resolve(subnet.route_table.route_table_id) in (resolve(endpoint.route_table_ids) or [])
