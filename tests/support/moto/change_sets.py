"""Makes moto find a change set within its stack, as a plain `cdk deploy` needs.

The CDK gives every stack's change set one name. Before an update it deletes the last one, and polls with no time limit
until that is gone. Stock moto looks for the name in all stacks, so it deletes another's, and the CDK polls for ever.
"""

from moto.cloudformation.exceptions import CloudFormationError
from moto.cloudformation.responses import CloudFormationResponse
from moto.core.responses import ActionResult, EmptyResult


class ChangeSetNotFoundError(CloudFormationError):
    code = "ChangeSetNotFound"


def _named(response):
    name, stack = response._get_param("ChangeSetName"), response._get_param("StackName")
    for each in response.cloudformation_backend.change_sets.values():
        if name == each.change_set_id or (name == each.change_set_name and stack in (each.stack_name, each.stack_id)):
            return each
    return None


def _describe(response):
    if (found := _named(response)) is None:
        raise ChangeSetNotFoundError("The change set does not exist")
    return ActionResult(found)


def _delete(response):
    if found := _named(response):
        del response.cloudformation_backend.change_sets[found.change_set_id]
    return EmptyResult()


def install():
    CloudFormationResponse.describe_change_set, CloudFormationResponse.delete_change_set = _describe, _delete
