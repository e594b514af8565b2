"""All that LatencyGoal carries from one decision to the next, and its stored form."""

from dataclasses import dataclass, field
from typing import Any

from steadyserve_control.policy.decision import State
from steadyserve_control.policy.forecast.forecaster import Forecaster
from steadyserve_control.policy.latency.account import Account
from steadyserve_control.policy.latency.allowance import Allowance
from steadyserve_control.policy.latency.curve import Curve
from steadyserve_control.policy.latency.format_1 import migrated
from steadyserve_control.policy.latency.guard import Takeover
from steadyserve_control.policy.latency.minute import Goal
from steadyserve_control.policy.latency.orders import Orders
from steadyserve_control.policy.latency.outlook import Outlook
from steadyserve_control.policy.latency.record import Record
from steadyserve_control.policy.latency.speed import Speed
from steadyserve_control.policy.latency.trial import Finding, Probing, Sample, Tracking, Trial, Unreachable

_FORMAT = 2
_ROUNDED = ("outlook", "curve", "record", "takeover", "account", "allowance")
_MODES = {mode.__name__: mode for mode in (Tracking, Probing, Unreachable)}
_MAY_BE_NEGATIVE = ("covariance", "unseen_work", "desired")


@dataclass
class Memory:
    """A working copy of the state. ``goal`` holds the settings under which lateness was counted."""

    forecaster: Forecaster
    goal: Goal
    outlook: Outlook = field(default_factory=Outlook)
    curve: Curve = field(default_factory=Curve)
    record: Record = field(default_factory=Record)
    takeover: Takeover = field(default_factory=Takeover)
    account: Account = field(default_factory=Account)
    allowance: Allowance = field(default_factory=Allowance)
    orders: Orders = field(default_factory=Orders)

    def adopt(self, goal: Goal) -> None:
        """Keep the forecast under a new goal, and look for the replicas' limit again."""
        if goal != self.goal:
            self.goal, self.account, self.allowance = goal, Account(), Allowance()
            self.record = Record(busiest=self.record.busiest, usual_latency_s=self.record.usual_latency_s)
            self.curve = Curve(rate=self.curve.rate, slope=self.curve.slope)

    def move_to(self, minute: int) -> None:
        """Call the last minute seen by an earlier name, after the clock went back."""
        self.forecaster.minute, self.forecaster.pending, self.forecaster.freak_at = minute, [], 0
        self.orders.ordered_at, self.orders.last_busy = 0, minute

    def to_state(self) -> State:
        """Return plain JSON values."""
        parts = {name: _dumped(getattr(self, name)) for name in _ROUNDED}
        parts["record"]["trial"]["mode"]["name"] = type(self.record.trial.mode).__name__
        forecaster = self.forecaster.to_json()
        forecaster |= {name: _dumped(forecaster[name]) for name in ("levels", "weights", "spread_weights", "pending")}
        exact = {"forecaster": forecaster, "goal": self.goal._asdict(), "orders": vars(self.orders)}
        return {"format": _FORMAT, **exact, **parts}

    @classmethod
    def from_state(cls, state: State) -> "Memory":
        """Rebuild what ``to_state`` returned. Damage raises an error, here or when the damaged part is first used."""
        if state["format"] == 1:
            state = migrated(state)
        if state["format"] != _FORMAT:
            raise ValueError("this is not a state that LatencyGoal returned")
        fields = dict(state["record"]["trial"]["mode"])
        kind = _MODES[fields.pop("name")]
        findings = {name: _built(Finding, value) for name, value in fields.items() if isinstance(value, dict)}
        trial = Trial(_built(kind, fields, **findings), _built(Sample, state["record"]["trial"]["sample"]))
        return cls(
            Forecaster.from_json(state["forecaster"]),
            Goal(**state["goal"]),
            _built(Outlook, state["outlook"]),
            _built(Curve, state["curve"], speed=_built(Speed, state["curve"]["speed"])),
            _built(Record, state["record"], trial=trial),
            _built(Takeover, state["takeover"]),
            _built(Account, state["account"]),
            _built(Allowance, state["allowance"]),
            _built(Orders, state["orders"]),
        )


def _dumped(value: Any) -> Any:
    """Six digits keep the state small. This runs for a hundred numbers in each decision, so it calls little."""
    if isinstance(value, list):
        return [float(f"{one:.6g}") for one in value]
    return {
        name: float(f"{one:.6g}") if isinstance(one, float) else one if isinstance(one, int) else _dumped(one)
        for name, one in vars(value).items()
    }


def _built(kind: type, stored: dict[str, Any], **parts: object) -> Any:
    for name, value in stored.items():
        if name not in parts:
            lowest = -1e100 if name in _MAY_BE_NEGATIVE else 0
            for number in value if type(value) is list else (value,):
                if not lowest <= number < 1e100:
                    raise ValueError(f"{name} is {value!r}")
    return kind(**stored | parts)
