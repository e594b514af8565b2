"""Finds the CloudFormation stack that owns an endpoint or a scalable target."""

from contextlib import suppress

from botocore.exceptions import ClientError

from steadyserve_cli.operate.account import Account, ignoring
from steadyserve_cli.operate.endpoints.descriptions import read_tags
from steadyserve_cli.operate.model.parts import Endpoint, Part


def stack_of_endpoint(account: Account, endpoint: Endpoint) -> str | None:
    """CloudFormation's own tag settles it. Its absence does not: the resource's schema says that it is not applied."""
    with suppress(ClientError):
        if tagged := read_tags(account, endpoint).get("aws:cloudformation:stack-name"):
            return tagged
    return _owner(account, endpoint.arn, "the endpoint")


def stack_of_target(account: Account, part: Part) -> str | None:
    """A stack can scale an endpoint that it does not own."""
    return _owner(account, target_id(part), "the autoscaling")


def target_id(part: Part) -> str:
    """Return CloudFormation's physical id for the part's scalable target."""
    return "{ResourceId}|{ScalableDimension}|{ServiceNamespace}".format(**part.target)


def _owner(account: Account, physical_id: str, what: str) -> str | None:
    resources = []
    with account.optional(f"which stack owns {what}"), ignoring("ValidationError"):  # No stack has it.
        found = account.client("cloudformation").describe_stack_resources(PhysicalResourceId=physical_id)
        resources = found.get("StackResources", [])
    # The answer is the stack's first 100 resources, and deleted stacks are reported for 90 days.
    own = [item for item in resources if item.get("PhysicalResourceId") == physical_id] or resources
    return next((item.get("StackName") for item in own if not item["ResourceStatus"].startswith("DELETE")), None)
