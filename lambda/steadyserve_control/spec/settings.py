"""A workload's settings as they are stored. Synth, the Lambda and the operator's commands all check them here."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from steadyserve_control.spec.bounds import Bounds
from steadyserve_control.spec.checks import (
    LaterFormatError,
    check_choice,
    check_count,
    check_number,
    check_range,
    is_finite,
)
from steadyserve_control.spec.endpoint_queries import OWN_QUERY
from steadyserve_control.spec.kinds import STORED_KINDS, check_minimum
from steadyserve_control.spec.minimums import ScheduledMinimum
from steadyserve_control.spec.model_servers import SERVERS
from steadyserve_control.spec.shares import Share
from steadyserve_control.spec.signals import ENGINE_SIGNALS, PERCENT, SIGNALS, Objection, judge_percent
from steadyserve_control.spec.stored_policy import added_settings, is_built_in, is_policy_json

SETTINGS_FORMAT = 3
_FORMAT_OF_FIELD = {"minimums": 2, "also": 3, "server": 3, "partial": 3, "observe_only": 3, "share": 3}
"""A field and its format are written only where it is used, so that other settings stay as they were deployed."""
KINDS = tuple(STORED_KINDS)
_OTHER_SOURCES = ("queue", "metric", OWN_QUERY)
LOAD_SOURCES = (*(name for name, signal in SIGNALS.items() if signal.totals), *ENGINE_SIGNALS, *_OTHER_SOURCES)
MAX_METRIC_SETTLE_S = 900
_LIVE_SETTINGS = ("min_capacity", "max_capacity", "max_failures", "capacity_timeout_s", "metric_settle_s")


@dataclass(frozen=True)
class LoadSettings:
    """Where a workload's load comes from.

    Attributes:
        source: One of ``LOAD_SOURCES``.
        devices: For ``cpu`` and ``gpu``, how many of them an instance has.
        queue_url: For ``queue``, the SQS queue.
        queries: For ``metric``, CloudWatch's ``MetricDataQueries``. The first one is the load. For
            ``prometheus``, one with its PromQL under ``Expression``.
        period_s: The length of one datapoint.
        per_replica: Whether the metric is one replica's share, rather than the total.
        missing_is_idle: Whether a metric without datapoints means no load, rather than an unknown load.
    """

    source: str = "in_flight"
    devices: int = 1
    queue_url: str = ""
    queries: list[dict[str, Any]] = field(default_factory=list)
    period_s: int = 60
    per_replica: bool = False
    missing_is_idle: bool = False

    def __post_init__(self) -> None:
        check_choice("load", self.source, LOAD_SOURCES)
        check_count("devices", self.devices, at_least=1)
        check_choice("per_replica", self.per_replica, (True, False))
        check_choice("missing_is_idle", self.missing_is_idle, (True, False))
        if type(self.period_s) is not int or self.period_s not in range(60, 901, 60):
            raise ValueError(f"the metric's period is {self.period_s!r} s; give whole minutes, from 1 to 15")
        if self.source == "queue" and not (self.queue_url and isinstance(self.queue_url, str)):
            raise ValueError(f"queue_url is {self.queue_url!r}; give the queue's URL")
        named = [isinstance(query, dict) and "Id" in query for query in self.queries]
        if self.source in ("metric", OWN_QUERY) and not (named and all(named)):
            raise ValueError(f"queries is {self.queries!r}; give CloudWatch metric data queries, the load first")

    def to_json(self) -> dict[str, Any]:
        """Return the source, and the fields that differ from their defaults."""
        defaults = vars(LoadSettings())
        return {name: value for name, value in vars(self).items() if name == "source" or value != defaults[name]}


@dataclass(frozen=True)
class Settings:
    """Everything that the controller needs to know about one workload, apart from its name.

    ``policy`` stays in its stored form, so that reading settings never imports a user's class. ``kind`` is one
    of ``KINDS`` on SageMaker. On another platform it is the ``part`` in the workload's key, such as ``deployment``.
    ``also`` holds any further policies, each with its own load. The highest count that one of them wants wins.
    ``server`` names a row of ``spec.model_servers``, where its metrics are read or it changes what counts as late.
    ``partial`` marks settings of which this release could not read all.
    With ``observe_only``, the policies decide for a fleet that exists only in the record.
    ``share`` puts the workload under a limit that it has in common with others.
    """

    kind: str
    policy: dict[str, Any]
    min_capacity: int
    max_capacity: int
    load: LoadSettings = field(default_factory=LoadSettings)
    max_failures: int = 3
    capacity_timeout_s: float = 1800
    metric_settle_s: float = 60
    publish_metrics: bool = True
    minimums: tuple[ScheduledMinimum, ...] = ()
    also: tuple[tuple[dict[str, Any], LoadSettings], ...] = ()
    server: str | None = None
    partial: bool = False
    observe_only: bool = False
    share: Share | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str):
            raise ValueError(f"kind is {self.kind!r}; give a name, such as one of {', '.join(KINDS)}")
        if not (
            is_policy_json(self.policy)
            and isinstance(self.policy["class"], str)
            and isinstance(self.policy["settings"], dict)
        ):
            raise ValueError(f'policy is {self.policy!r}; give {{"class": "module:Name", "settings": {{...}}}}')
        check_range("min_capacity", self.min_capacity, "max_capacity", self.max_capacity)
        check_count("max_capacity", self.max_capacity, at_least=1)
        check_count("max_failures", self.max_failures, at_least=1)
        check_number("capacity_timeout_s", self.capacity_timeout_s, at_least=60)
        check_number("metric_settle_s", self.metric_settle_s, at_least=0, below=MAX_METRIC_SETTLE_S + 1)
        check_choice("publish_metrics", self.publish_metrics, (True, False))
        check_choice("observe_only", self.observe_only, (True, False))
        check_choice("server", self.server, (None, *SERVERS))
        if kind := STORED_KINDS.get(self.kind):
            check_minimum(kind, "min_capacity", self.min_capacity)
            # An engine is heard wherever SageMaker's own requests are.
            source = "invocations" if self.load.source in ENGINE_SIGNALS else self.load.source
            if source in SIGNALS and kind not in SIGNALS[source].totals:
                others = ", ".join(f"Load.{name}()" for name, signal in SIGNALS.items() if kind in signal.totals)
                raise ValueError(
                    f"load is Load.{self.load.source}(), which {kind.label} does not publish; use one of {others}"
                )
        _ = self.each_policy  # Checks the further ones.

    @property
    def each_policy(self) -> list[Self]:
        """These settings as they are for each policy alone."""
        pairs = (self.policy, self.load), *self.also
        return [replace(self, policy=policy, load=load, also=()) for policy, load in pairs] if self.also else [self]

    @property
    def policy_name(self) -> str:
        return str(self.policy["class"]).rpartition(":")[2]

    @property
    def objection(self) -> Objection | None:
        """What is wrong with the policy's target for this load. Stored settings open all the same."""
        of_policy = self.policy["settings"]
        signal = SIGNALS.get(self.load.source)
        if signal is None or signal.unit != PERCENT:
            return None
        tolerance = of_policy.get("tolerance")
        slack = tolerance if is_finite(tolerance) and tolerance > 0 else 0
        objection = judge_percent("target", of_policy.get("target"), tolerance=slack)
        # A user's policy may mean something else by its target.
        return objection._replace(fatal=False) if objection and not is_built_in(self.policy) else objection

    @property
    def part(self) -> str:
        return STORED_KINDS[self.kind].facts.part if self.kind in STORED_KINDS else self.kind

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.min_capacity, self.max_capacity)

    def bounds_at(self, unix_s: float) -> Bounds:
        """Return the bounds with the highest scheduled minimum that holds at a time. The maximum wins over it."""
        scheduled = [minimum.min_capacity for minimum in self.minimums if minimum.holds_at(unix_s)]
        return Bounds(self.bounds.clamp(max(scheduled, default=0)), self.max_capacity)

    @property
    def basis(self) -> list[Any]:
        """What gives a policy's settings and state their meaning: its class, and the load that it is fed."""
        return [self.policy["class"], self.load.to_json()]

    def live_values(self) -> dict[str, Any]:
        """Return the settings that can be changed without a deploy, by name."""
        stored = self.policy["settings"]
        given = stored | added_settings(self.policy["class"]) | stored  # In the order of the class.
        of_policy = {name: value for name, value in given.items() if _is_plain(value)}
        return of_policy | {name: getattr(self, name) for name in _LIVE_SETTINGS}

    def belongs_to_policy(self, name: str) -> bool:
        return name not in _LIVE_SETTINGS

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with some of ``live_values`` changed. Only building the policy checks the policy's own."""
        known = self.live_values()
        for name, value in values.items():
            if name not in known:
                raise ValueError(f"there is no setting {name!r}; choose from {', '.join(known)}")
            if not _is_plain(value):
                raise ValueError(
                    f"{name} is {value!r}; give a finite number, a string, a boolean, null or a list of them"
                )
        of_policy = {name: value for name, value in values.items() if self.belongs_to_policy(name)}
        own = {name: value for name, value in values.items() if name not in of_policy}
        return replace(self, policy=self.policy | {"settings": self.policy["settings"] | of_policy}, **own)

    def to_json(self) -> dict[str, Any]:
        document = vars(self) | {
            "load": self.load.to_json(),
            "minimums": [minimum.to_json() for minimum in self.minimums],
            "also": [{"policy": policy, "load": load.to_json()} for policy, load in self.also],
            "share": self.share and dict(vars(self.share)),
        }
        used = {name: value for name, value in document.items() if value or name not in _FORMAT_OF_FIELD}
        return {"format": _format_for(used), **used}

    @classmethod
    def from_json(cls, document: Any) -> Self:
        """Read what ``to_json`` returned. Raise ``ValueError`` for anything else."""
        LaterFormatError.check(document, SETTINGS_FORMAT)
        version = _format_for(document) if isinstance(document, dict) else 1
        if not isinstance(document, dict) or document.get("format") != version:
            raise ValueError(f'the settings are not a JSON object with "format": {version}')
        values = {name: value for name, value in document.items() if name != "format"}
        if unknown := values.keys() - {known.name for known in fields(cls)}:
            raise ValueError(f"there is no setting {min(unknown)!r}; remove it")
        try:
            load = LoadSettings(**values.pop("load", {}))
            minimums = tuple(ScheduledMinimum(**minimum) for minimum in values.pop("minimums", ()))
            also = tuple((one["policy"], LoadSettings(**one["load"])) for one in values.pop("also", ()))
            share = Share(**values.pop("share")) if "share" in values else None
            return cls(load=load, minimums=minimums, also=also, share=share, **values)
        except (KeyError, TypeError) as error:
            raise ValueError(f"the settings have the wrong shape: {error}") from error

    @classmethod
    def known_part(cls, document: dict[str, Any]) -> Self:
        """Read what this release knows of settings in a later format, since a format only adds fields."""
        known = {one.name: document[one.name] for one in fields(cls) if one.name in document} | {"partial": True}
        return cls.from_json(known | {"format": _format_for(known)})

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"the settings are not JSON: {error}") from error
        return cls.from_json(document)


def bases_of(document: Any) -> list[list[Any]]:
    """Return the ``basis`` of each policy in stored settings, or none if they have another shape."""
    try:
        return [[one["policy"]["class"], one["load"]] for one in (document, *document.get("also", ()))]
    except (AttributeError, LookupError, TypeError):
        return []


def _format_for(document: Mapping[str, Any]) -> int:
    return max(_FORMAT_OF_FIELD.get(name, 1) for name in ("format", *document))


def _is_plain(value: object) -> bool:
    """A live change may alter numbers and words, never which code runs."""
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return is_finite(value) or isinstance(value, bool | str | None)
