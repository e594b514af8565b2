"""Puts the adapters together."""

from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.dynamodb import Table
from steadyserve_control.aws.engines import SageMakerLoads
from steadyserve_control.aws.fleet import SageMakerFleet
from steadyserve_control.aws.parameter_store import ParameterFolder
from steadyserve_control.loop.ports import Clock, Ports, Reporter
from steadyserve_control.spec.names import parameter_folder


def aws_ports(
    clients: Clients, table_name: str, clock: Clock, reporter: Reporter, log_group: str | None = None
) -> Ports:
    """Return the ports for one tick of the controller that has this table."""
    return Ports(
        name=table_name,
        clock=clock,
        deployments=ParameterFolder(clients.ssm, parameter_folder(table_name)).deployments,
        store=Table(clients.dynamodb, table_name),
        fleet=SageMakerFleet(clients, clock),
        loads=SageMakerLoads(clients, clock),
        reporter=reporter,
        log=log_group,
    )
