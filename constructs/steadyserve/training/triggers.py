"""Starts runs on a schedule, or when new data arrives."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from aws_cdk import CfnResource, Duration, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_scheduler as scheduler
from constructs import Construct, IConstruct

from steadyserve.checks import seconds_of, warn
from steadyserve.company.functions import FunctionSetup
from steadyserve.company.rules import Rules, rules_of, when_rules_come
from steadyserve.literal_text import check_literal, literal_in_policy
from steadyserve.nag import BASIC_EXECUTION, acknowledge
from steadyserve.permissions import Permission, use_key
from steadyserve.synthesis import StackState, added_by
from steadyserve.training.expressions import Expression, render
from steadyserve.training.machine import Machine, State, retry, task
from steadyserve.training.workspace import Workspace
from steadyserve_control.spec.checks import is_token


class ScheduleTrigger(Construct):
    """An EventBridge Scheduler schedule that starts a run."""

    def __init__(
        self, scope: Construct, id: str, runs: Machine, schedule: scheduler.ScheduleExpression | events.Schedule
    ) -> None:
        if not hasattr(schedule, "expression_string"):
            raise ValueError(
                f"schedule is {schedule!r}; give a ScheduleExpression, such as "
                "aws_scheduler.ScheduleExpression.cron(minute='0', hour='3')"
            )
        super().__init__(scope, id)
        role = runs.starter_role(self, "Role", "scheduler")
        time_zone = getattr(schedule, "time_zone", None)
        self.schedule = scheduler.CfnSchedule(
            self,
            "Resource",
            schedule_expression=schedule.expression_string,
            schedule_expression_timezone=time_zone and time_zone.timezone_name,
            flexible_time_window=scheduler.CfnSchedule.FlexibleTimeWindowProperty(mode="OFF"),
            target=scheduler.CfnSchedule.TargetProperty(
                arn=runs.state_machine.state_machine_arn, role_arn=role.role_arn, input="{}"
            ),
        )
        self.schedule.node.add_dependency(role)


class NewDataTrigger(Construct):
    """Starts one run when uploads have stopped, however many files they brought.

    Each upload starts a small state machine that writes a marker and waits. Only the one whose marker is still
    there afterwards starts a run.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        runs: Machine,
        workspace: Workspace,
        *,
        bucket: s3.IBucket,
        prefix: str,
        quiet_period: Duration,
    ) -> None:
        if prefix.startswith(("/", "s3://")):
            raise ValueError(f"prefix is {prefix!r}; give the start of the keys alone, such as 'data/'")
        check_literal("prefix", prefix)
        _refuse_loop(workspace, bucket, prefix)
        quiet_s = seconds_of("quiet_period", quiet_period, 1)
        super().__init__(scope, id)
        marker = f"{workspace.own.path}uploads/{self.node.addr}"
        waiter = Machine(self, "Waiter")
        marker_arn = f"arn:{workspace.stack_state.partition}:s3:::{literal_in_policy(marker)}"
        waiter.define(
            _waiting(workspace, marker.partition("/")[2], quiet_s, runs),
            [Permission(("s3:GetObject", "s3:PutObject"), (marker_arn,)), *use_key(workspace.kms_key), runs.may_start],
        )
        _send_events(self, bucket)
        detail = {"bucket": {"name": [bucket.bucket_name]}, "object": {"key": [{"prefix": prefix}]} if prefix else None}
        self.rule = events.CfnRule(
            self,
            "Resource",
            event_pattern=render({"source": ["aws.s3"], "detail-type": ["Object Created"], "detail": detail}),
            targets=[
                events.CfnRule.TargetProperty(
                    id="Waiter",
                    arn=waiter.state_machine.state_machine_arn,
                    role_arn=waiter.starter_role(self, "Role", "events").role_arn,
                )
            ],
        )


def _waiting(workspace: Workspace, key: str, quiet_s: float, runs: Machine) -> dict[str, State]:
    service = f"arn:{workspace.stack_state.partition}:states:::"
    # Many uploads at once are throttled, so the retries are spread out.
    retries = [{**retry(["States.TaskFailed"], 6), "JitterStrategy": "FULL"}]

    def etag_of(action: str, request: dict[str, Any], path: str, then: str) -> State:
        etag = {"ETag": Expression("$.ETag")}
        return task(f"{service}aws-sdk:s3:{action}", request, retries, ResultSelector=etag, ResultPath=path, Next=then)

    marker = {"Bucket": workspace.output.bucket, "Key": key}
    mark = {**marker, "Body": Expression("$$.Execution.Id")}
    start = {"StateMachineArn": runs.state_machine.state_machine_arn, "Input": {"trigger": "new data"}}
    return {
        "Mark": etag_of("putObject", mark, "$.written", then="Wait for more"),
        "Wait for more": {"Type": "Wait", "Seconds": quiet_s, "Next": "Read the mark"},
        "Read the mark": etag_of("headObject", marker, "$.found", then="Still the last?"),
        "Still the last?": {
            "Type": "Choice",
            "Choices": [{"Variable": "$.found.ETag", "StringEqualsPath": "$.written.ETag", "Next": "Start a run"}],
            "Default": "Leave it to a later upload",
        },
        "Start a run": task(f"{service}states:startExecution", start, retries, End=True),
        "Leave it to a later upload": {"Type": "Succeed"},
    }


def _refuse_loop(workspace: Workspace, bucket: s3.IBucket, prefix: str) -> None:
    resolve = workspace.stack_state.stack.resolve
    for written in workspace.written:
        key = written.path.partition("/")[2]
        overlaps = not is_token(prefix) and (key.startswith(prefix) or prefix.startswith(key))
        if overlaps and resolve(written.bucket) == resolve(bucket.bucket_name):
            raise ValueError(
                f"prefix is {prefix!r}, but runs write to {key!r} in that bucket, so each would start another; "
                "watch a prefix that holds only the data"
            )


def _send_events(scope: Construct, bucket: s3.IBucket) -> None:
    """The CDK adds a function of its own to the bucket's stack, the first time that any bucket there needs it."""
    stack, rules = Stack.of(bucket), rules_of(bucket)

    def enable() -> None:
        if rules.role:
            # Only a bucket can give that function a role, and only the first one.
            first = s3.Bucket.from_bucket_attributes(
                stack, "SteadyserveFirstBucket", bucket_name=bucket.bucket_name, notifications_handler_role=rules.role
            )
            first.enable_event_bridge_notification()
            stack.node.try_remove_child(first.node.id)
        bucket.enable_event_bridge_notification()

    def place(added: IConstruct, rules: Rules) -> None:
        function, own_role = added.node.default_child, cast("iam.IRole | None", added.node.try_find_child("Role"))
        for holder in filter(None, (added, rules.role)):
            acknowledge(holder, BASIC_EXECUTION, "The CDK's own function; the policy only allows logs.")
        if rules != Rules():
            assert isinstance(added, Construct) and isinstance(function, CfnResource)
            setup = FunctionSetup(added, replace(rules, role=None) if own_role else rules, ["s3"], role=own_role)
            setup.adopt(function)
            setup.follow(rules)

    def warn_if_outside() -> None:
        if rules_of(bucket) == Rules() != rules_of(scope):
            warn(
                scope,
                "bucketOutsideRules",
                f"The CDK adds a function to {stack.node.path}, the stack of the bucket, which has no CompanyRules. "
                "Give that stack some too.",
            )

    for added in added_by(stack, enable):
        place(added, rules)
        when_rules_come(bucket, partial(place, added))
        StackState.of(scope).at_synth(warn_if_outside)
