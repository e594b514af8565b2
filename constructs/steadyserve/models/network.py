"""Places a model's containers in a VPC."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from constructs import Construct, DependencyGroup, IDependable

from steadyserve.checks import warn
from steadyserve.company.network import check_placement, endpoints_for, select_subnets, serve_all
from steadyserve.permissions import Permission
from steadyserve.services import ec2
from steadyserve.synthesis import StackState

MANAGE_INTERFACES = Permission(
    (
        "ec2:CreateNetworkInterface",
        "ec2:CreateNetworkInterfacePermission",
        "ec2:DeleteNetworkInterface",
        "ec2:DeleteNetworkInterfacePermission",
        "ec2:DescribeDhcpOptions",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeSubnets",
        "ec2:DescribeVpcs",
    ),
    ("*",),
    "SageMaker creates network interfaces whose ids are not known in advance, and Describe actions take no resource.",
)


@dataclass(frozen=True)
class Network:
    """Where containers attach.

    Attributes:
        routes: What must exist before they can reach S3.
        cut_off: Whether some have no way to the internet: a container gets no public address, so it needs a NAT.
    """

    subnet_ids: list[str]
    security_group_ids: list[str]
    connections: ec2.Connections
    routes: IDependable
    cut_off: bool = False

    def config(self) -> dict[str, list[str]]:
        """The arguments of a `VpcConfigProperty`."""
        return {"subnets": self.subnet_ids, "security_group_ids": self.security_group_ids}

    def warn_if_cut_off(self, scope: Construct, downloads: Sequence[str]) -> None:
        """Warn if the container must download something, but its subnets have no route to the internet."""
        if self.cut_off and downloads:
            warn(
                scope,
                "noRouteToInternet",
                f"At each start the container downloads {' and '.join(dict.fromkeys(downloads))}, but its subnets have "
                "no NAT route. Pack those with the model or the code, name a mirror in the VPC, or use other subnets.",
            )


def connections_of(owner: Construct, network: Network | None) -> ec2.Connections:
    if network is None:
        raise ValueError(f"{owner.node.path} has no connections, since it is in no VPC; give it vpc=...")
    return network.connections


def place_in_vpc(
    scope: Construct,
    vpc: ec2.IVpc | None,
    subnets: ec2.SubnetSelection | None,
    security_groups: Sequence[ec2.ISecurityGroup] | None,
    *,
    min_zones: int = 2,
) -> Network | None:
    check_placement(vpc, subnets, security_groups)
    if vpc is None:
        return None
    selected = select_subnets(vpc, subnets)
    subnet_ids, zones = selected.subnet_ids, set(selected.availability_zones)
    cut_off: list[ec2.ISubnet] = []
    if not selected.is_pending_lookup:
        if len(zones) < min_zones:
            raise ValueError(
                f"vpc_subnets selects {len(subnet_ids)} subnet(s) in {len(zones)} zone(s); SageMaker needs "
                f"subnets in at least {min_zones}, even for one instance"
            )
        cut_off = [subnet for subnet in (*vpc.isolated_subnets, *vpc.public_subnets) if subnet.subnet_id in subnet_ids]
    groups = [ec2.SecurityGroup(scope, "SecurityGroup", vpc=vpc)] if security_groups is None else security_groups
    routes = DependencyGroup(selected.internet_connectivity_established)
    StackState.of(scope).at_synth(lambda: _follow_endpoints(scope, vpc, cut_off, routes))
    connections = ec2.Connections(security_groups=list(groups))
    return Network(subnet_ids, [group.security_group_id for group in groups], connections, routes, bool(cut_off))


def _follow_endpoints(scope: Construct, vpc: ec2.IVpc, cut_off: Sequence[ec2.ISubnet], routes: DependencyGroup) -> None:
    """Wait for the VPC's gateway endpoints, which may be declared after the model, and warn if none leads to S3."""
    routes.add(*(child for child in vpc.node.children if isinstance(child, ec2.GatewayVpcEndpoint)))
    if not cut_off:
        return
    found = endpoints_for(scope, vpc, "s3")
    routes.add(*found)
    if not serve_all(found, cut_off):
        warn(
            scope,
            "noRouteToS3",
            "These subnets have no NAT route and containers get no public address, so S3 is reachable only "
            "through a gateway endpoint. This app declares none for them; make sure that the VPC has one.",
        )
