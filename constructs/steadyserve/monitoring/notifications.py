"""Gets alarms and events to a topic: the permissions that their senders need, and room among an alarm's actions."""

from __future__ import annotations

from typing import Any, cast

from aws_cdk import Resource
from aws_cdk import aws_iam as iam
from constructs import Construct

from steadyserve.checks import check_resource, known_to_differ, warn
from steadyserve.company.late_key import encrypt_when_rules_come
from steadyserve.company.rules import rules_of
from steadyserve.controller import Controller
from steadyserve.permissions import Permission, grant, use_key
from steadyserve.services import cloudwatch, cloudwatch_actions, kms, sns
from steadyserve.synthesis import StackState, once_per_stack

_CLOUDWATCH = "cloudwatch.amazonaws.com"
_USE_KEY = ["kms:Decrypt", "kms:GenerateDataKey*"]
_MAX_ACTIONS = 5


def check_topic(scope: Construct, topic: sns.ITopic | None) -> None:
    check_resource("topic", topic, "sns.ITopic")
    if topic and topic.fifo:
        raise ValueError(f"topic {topic.node.path} is a FIFO topic, which alarms cannot notify; use a standard one")
    own = StackState.of(scope).region
    if topic and known_to_differ(theirs := topic.env.region, own):
        raise ValueError(
            f"topic {topic.node.path} is in {theirs}, but an alarm in {own} can notify only its own region; "
            f"give a topic in {own}"
        )


class Notifier:
    """Sends the alarms of one `monitor()` to the user's topic, or to a new one."""

    def __init__(self, scope: Construct, topic: sns.ITopic | None) -> None:
        self._scope, self._stack_state = scope, StackState.of(scope)
        self.topic = topic or sns.Topic(scope, "Topic", enforce_ssl=True, master_key=rules_of(scope).kms_key)
        self._is_ours = topic is None
        if self._is_ours:
            encrypt_when_rules_come(cast(Construct, self.topic), self.topic.topic_arn)
        self._action = cloudwatch_actions.SnsAction(self.topic)
        self._stack_state.at_synth(lambda: self._stack_state.once(self.topic.topic_arn, self._let_cloudwatch_publish))

    def notify(self, alarm: cloudwatch.Alarm) -> cloudwatch.Alarm:
        alarm.add_alarm_action(self._action)
        return alarm

    def alarms_of(self, controller: Controller) -> list[cloudwatch.Alarm]:
        """A controller's alarms, notifying the topic once however many endpoints share the two."""

        def connect() -> list[cloudwatch.Alarm]:
            # An action in another stack would make a cycle. Either way, this topic then gets alarms of its own.
            alarms = controller.alarms
            if StackState.of(controller) is not self._stack_state or not all(map(self._has_room, alarms)):
                alarms = controller.create_alarms(Construct(self._scope, f"Controller{controller.node.addr[-8:]}"))
            return list(map(self.notify, alarms))

        return self._stack_state.once((controller, self.topic.topic_arn), connect)

    def role_for_events(self) -> iam.Role:
        """EventBridge publishes as a role: a key policy could not limit the service itself to this account."""
        role = _events_role(self._stack_state)
        self._stack_state.once((role, self.topic.topic_arn), lambda: self._let_publish(role))
        return role

    @property
    def _key(self) -> kms.IKey | None:
        return rules_of(self._scope).kms_key if self._is_ours else self.topic.master_key

    def _let_publish(self, role: iam.Role) -> None:
        topic, here = self.topic, self._stack_state
        grant(role, [Permission(("sns:Publish",), (topic.topic_arn,)), *use_key(self._key)])
        if Resource.is_owned_resource(topic) and StackState.of(topic).account != here.account:
            # That stack is deployed first, and a policy cannot name a role that does not exist yet.
            ours = iam.AccountPrincipal(here.account)
            self._open_topic(ours, None)
            self._open_key(ours, {"StringEquals": {"kms:ViaService": f"sns.{here.region}.amazonaws.com"}})

    def _has_room(self, alarm: cloudwatch.Alarm) -> bool:
        resource = alarm.node.default_child
        assert isinstance(resource, cloudwatch.CfnAlarm)
        return len(self._stack_state.stack.resolve(resource.alarm_actions) or []) < _MAX_ACTIONS

    def _let_cloudwatch_publish(self) -> None:
        topic, cloudwatch_service = self.topic, iam.ServicePrincipal(_CLOUDWATCH)
        from_here = {"StringEquals": {"aws:SourceAccount": self._stack_state.account}}
        if not Resource.is_owned_resource(topic):
            warn(
                self._scope,
                "topicPolicy",
                f"{topic.node.path} is imported, so its policy cannot be changed here. No alarm arrives unless that "
                f"policy lets {_CLOUDWATCH} publish, as SNS's default one does within an account.",
            )
        # Any policy replaces SNS's default one, which is what lets CloudWatch publish to a topic that has none.
        elif topic.node.try_find_child("Policy") or StackState.of(topic).account != self._stack_state.account:
            self._open_topic(cloudwatch_service, from_here)
        if not self._open_key(cloudwatch_service, from_here):
            warn(
                self._scope,
                "topicKey",
                f"The key of {topic.node.path} is imported, so its policy cannot be changed here. No alarm arrives "
                f"unless it allows {' and '.join(_USE_KEY)} to {_CLOUDWATCH}, which alias/aws/sns never does.",
            )

    def _open_topic(self, principal: iam.IPrincipal, conditions: dict[str, Any] | None) -> None:
        self.topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[principal], actions=["sns:Publish"], resources=[self.topic.topic_arn], conditions=conditions
            )
        )

    def _open_key(self, principal: iam.IPrincipal, conditions: dict[str, Any]) -> bool:
        """Return whether the principal can use the topic's key, if there is one."""
        if not (key := self._key):
            return True
        use = iam.PolicyStatement(principals=[principal], actions=_USE_KEY, resources=["*"], conditions=conditions)
        return key.add_to_resource_policy(use, True).statement_added


@once_per_stack
def _events_role(stack_state: StackState) -> iam.Role:
    return iam.Role(stack_state.stack, "SteadyserveEvents", assumed_by=iam.ServicePrincipal("events.amazonaws.com"))
