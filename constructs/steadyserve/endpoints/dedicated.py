"""What real-time and asynchronous endpoints share: variants on instances of their own, and guarded updates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from aws_cdk import Token
from aws_cdk import aws_sagemaker as sagemaker

from steadyserve.checks import warn
from steadyserve.endpoints.deployed import DeployedEndpoint, retention
from steadyserve.endpoints.instance_pool import InstancePool, timeout_properties
from steadyserve.endpoints.metrics_config import MetricsConfig
from steadyserve.endpoints.naming import digest_of
from steadyserve.endpoints.rollback import Rollback, check_guards, guarded_rollout, read_alarms
from steadyserve.endpoints.rollout import Rollout
from steadyserve.endpoints.scalable import start_in_order
from steadyserve.endpoints.variants import Variant
from steadyserve.models.containers import Host
from steadyserve.models.runtime_function import RuntimeFunction
from steadyserve.permissions import Permission
from steadyserve.scaling.scaling import Scaling
from steadyserve.services import cloudwatch, kms
from steadyserve.subject import ScalingSubject
from steadyserve_control.spec.checks import is_token
from steadyserve_control.spec.kinds import Kind

_SCALED_SHADOW = "scaledShadow", "AWS does not document autoscaling for a shadow variant, and may refuse it."


@dataclass(frozen=True)
class _Placed:
    """A variant whose model has been fitted to its instances. `subject` names the endpoint in plain text."""

    host: Host
    subject: ScalingSubject
    configuration: sagemaker.CfnEndpointConfig.ProductionVariantProperty


class DedicatedEndpoint(DeployedEndpoint):
    """An endpoint whose models each have instances of their own.

    Attributes:
        rollback_alarms: The alarms that undo an update.
    """

    rollback_alarms: list[cloudwatch.IAlarm]

    def _deploy(
        self,
        kind: Kind,
        variants: Sequence[Variant],
        *,
        shadow: Variant | None = None,
        config: Mapping[str, Any],
        permissions: Sequence[Permission],
        kms_key: kms.IKey | None,
        rollout: Rollout | None,
        rollback: Rollback | None,
        metrics_config: MetricsConfig | None,
    ) -> None:
        check_guards(rollout, rollback)
        everything = [*variants, *([shadow] if shadow else [])]
        if len({variant.options.get("capacity_reservation_arn") for variant in everything} - {None}) > 1:
            raise ValueError("the variants name different capacity reservations; AWS allows one for each endpoint")
        production = [self._place(kind, variant) for variant in variants]
        shadows = [self._place(kind, shadow)] if shadow else []
        instances = [instance for placed in production + shadows for instance in placed.subject.pool]

        rollout = guarded_rollout(self, rollout, rollback, Rollout.all_at_once)
        self.rollback_alarms = []
        if rollout:
            _check_rollout(rollout, variants, {instance.name: instance.family for instance in instances})
            if rollout.is_rolling and shadow:
                warn(self, "rollingShadow", "AWS refuses a rolling update of several variants, and may count a shadow.")
            if rollout.is_rolling:
                variants[0].model.keep_readable_through_updates(production[0].host)
            if rollback:
                self.rollback_alarms = rollback.create_alarms(self, [each.subject for each in production], rollout)

        self._create(
            {
                "production_variants": [placed.configuration for placed in production],
                "shadow_production_variants": [placed.configuration for placed in shadows] or None,
                **config,
            },
            [*permissions, *read_alarms(self.rollback_alarms)],
            kms_key=kms_key,
            instances=instances,
            metrics_config=metrics_config,
            deployment_config=rollout and rollout.for_endpoint([alarm.alarm_name for alarm in self.rollback_alarms]),
            **retention(count=True),
        )
        for placed in production:
            self._add_variant(placed.subject)
        for placed in shadows:
            self._shadow = self._add_variant(placed.subject, _SCALED_SHADOW)
        self._stack_state.at_synth(lambda: self._finish_update_rules(rollout, rollback))
        self._stack_state.at_synth(self._keep_registrations_apart)

    def _place(self, kind: Kind, variant: Variant) -> _Placed:
        options, asynchronous = variant.options, kind is Kind.ASYNC
        pool = InstancePool(self, variant.instance_type, options)
        slow_start = bool(options.get("startup_timeout"))
        host = Host(self._stack_state, pool.first, asynchronous, slow_start, fallbacks=pool.fallbacks)
        model = self._host(variant.model, host)
        timeouts = timeout_properties(options.get("download_timeout"), options.get("startup_timeout"), model)
        subject = ScalingSubject(
            kind,
            self.physical_name,
            variant.name,
            (),
            pool.first,
            initial_count=options.get("initial_instance_count"),
            fallbacks=pool.fallbacks,
            gpu_uses=pool.gpu_uses(self, model),
            streams=model.streams and not asynchronous,
            server=model.server,
            slowest_start_s=pool.slowest_start_s(timeouts),
        )
        configuration = sagemaker.CfnEndpointConfig.ProductionVariantProperty(
            variant_name=variant.name,
            model_name=model.name,
            initial_variant_weight=variant.weight,
            # It is the default. Stating it gives a stack of release 0.1 the new configuration that its update needs.
            enable_ssm_access=False,
            **timeouts,
            **pool.properties(
                ami_version=model.ami_version,
                least_busy=not asynchronous and (model.least_busy or bool(pool.fallbacks)),
                model=model,
            ),
        )
        return _Placed(host, subject, configuration)

    def _finish_update_rules(self, rollout: Rollout | None, rollback: Rollback | None) -> None:
        # A count that the user states must apply, unless something scales the endpoint.
        stated = any(unit.subject.initial_count is not None for unit in self._units)
        follows_count = stated and not any(unit.scaler for unit in self._units)
        if follows_count:
            for name, value in retention(count=False).items():
                setattr(self.resource, name, value)
        if rollout and rollout.percent is not None:
            for unit in self._units:
                if unit is not self._shadow:
                    unit.warn_if_steps_do_not_fit(unit.subject.initial_count or 1)
        if rollout or follows_count:
            # AWS documents an update only with a new configuration, so a change to the update's rules brings one.
            resolve = self._stack_state.stack.resolve
            rules, declined = resolve(self.resource.deployment_config), []
            if rollback:
                # What the defaults add is left out, so that a release which adds an alarm keeps the logical id.
                implied = resolve([alarm.alarm_name for alarm in self.rollback_alarms if rollback._implies(alarm)])
                watched = rules.get("autoRollbackConfiguration", {"alarms": []})
                watched["alarms"] = [each for each in watched["alarms"] if each["alarmName"] not in implied]
                declined = rollback._declined
            digest = digest_of(self._stack_state, rules, follows_count, *declined)
            self.config.override_logical_id(f"{resolve(self.config.logical_id)}{digest}")

    def _keep_registrations_apart(self) -> None:
        """Registering a minimum above a variant's count resizes the endpoint, which then refuses another target."""
        scaled = {unit: unit.scaler for unit in self._units if unit.scaler}
        if len(scaled) < 2:
            return
        rising = {unit: each for unit, each in scaled.items() if is_token(each.min_capacity) or each.min_capacity > 1}
        for unit, scaling in rising.items():
            stated, least = unit.subject.initial_count, scaling.min_capacity
            if stated is None or (not is_token(stated) and not is_token(least) and least > stated):
                index = self._units.index(unit)
                place = "ShadowProductionVariants.0" if unit is self._shadow else f"ProductionVariants.{index}"
                self.config.add_property_override(f"{place}.InitialInstanceCount", least)
        # A live endpoint keeps its counts, so those that may resize it go last. The controller waits by itself.
        order = sorted(
            scaled, key=lambda unit: (not scaled[unit].target, unit in rising, bool(unit.subject.initial_count))
        )
        if rising:
            start_in_order([scaled[unit] for unit in order])
        for unit, following in pairwise(unit for unit in order if unit in rising and rising[unit].target):
            self._wait_between(unit.name, rising[unit], rising[following])

    def _wait_between(self, variant: str, earlier: Scaling, later: Scaling) -> None:
        least = (Token.as_string if is_token(earlier.min_capacity) else str)(earlier.min_capacity)
        settings = {"EndpointName": self.endpoint_name, "VariantName": variant, "Minimum": least}
        wait = self._waiter.custom_resource(f"After{earlier.node.id}", "Settled", settings)
        assert earlier.target and later.target
        wait.node.add_dependency(earlier.target)
        later.target.node.add_dependency(wait)

    @cached_property
    def _waiter(self) -> RuntimeFunction:
        describe = Permission(("sagemaker:DescribeEndpoint",), (self.endpoint_arn,))
        return RuntimeFunction(
            self,
            "Waiter",
            module="endpoints.runtime.settle",
            calls=("sagemaker.api",),
            permissions=[describe],
            waits=True,
        )


def _check_rollout(rollout: Rollout, variants: Sequence[Variant], families: Mapping[str, str]) -> None:
    if rollout.is_rolling and len(variants) > 1:
        raise ValueError(
            f"rollout is rolling, which AWS refuses for {len(variants)} variants; use a canary or linear one"
        )
    if any(variant.model.multi_model for variant in variants):
        raise ValueError("AWS offers no rollout or rollback for a multi_model endpoint; leave them out")
    for name, family in families.items():
        if family == "inf1":
            raise ValueError(
                f"AWS ignores rollout and rollback on {name}, and updates all at once; "
                "leave them out, or use another instance_type"
            )
