"""Everything that `replay` and `tune` start from, gathered from files, options and AWS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from boto3 import Session

from steadyserve_cli.deploy_lines import PLATFORMS
from steadyserve_cli.loadtest.fitting import fit_queue
from steadyserve_cli.loadtest.measurements import LoadTest, read_loadtest
from steadyserve_cli.operate.account import Account
from steadyserve_cli.operate.model import Part
from steadyserve_cli.prices import hourly_price
from steadyserve_cli.replay.buckets import with_uneven_minutes
from steadyserve_cli.replay.curve import fit_curve
from steadyserve_cli.replay.history import History, IdleError
from steadyserve_cli.replay.outcome import MINUTES_A_MONTH, Outcome
from steadyserve_cli.replay.scenario import Replica, Scenario
from steadyserve_cli.replay.ways import TODAY, TRACKING, as_it_ran
from steadyserve_cli.simulation.contenders import PEERS
from steadyserve_cli.simulation.goal import Goal
from steadyserve_cli.simulation.simulator import Fleet, default_capacity, hold, simulate
from steadyserve_cli.traces.files import read_trace
from steadyserve_cli.traces.synthetic import synthetic_trace
from steadyserve_cli.traces.trace import FEWEST_MINUTES, MINUTES_A_DAY, Hints, Trace
from steadyserve_cli.words import format_dollars, format_duration, plural
from steadyserve_control.policy import Bounds

# Each replica's queue is followed by itself, so time and memory grow with their number.
_MOST_QUEUES = 10_000


@dataclass(frozen=True)
class Study:
    """There is one scenario for each kind of replica.

    Attributes:
        traffic: A line on the trace as it was read.
        today: What runs now, if that is known. ``set_up`` says what it is.
    """

    traffic: str
    scenarios: Sequence[Scenario]
    today: Outcome | None
    set_up: str | None
    notes: Sequence[str]


@dataclass
class Gatherer:
    """The options, from which a study is built. ``budget`` is a share; ``session`` is called only if AWS is needed."""

    trace: Path | None
    hints: Hints
    endpoint: str | None
    variant: str | None
    component: str | None
    days: float
    latency: float | None
    stream: bool
    budget: float | None
    loadtests: Sequence[Path]
    capacity: float | None
    startup: int | None
    bounds: Bounds
    prices: Sequence[float]
    instance_type: str | None
    platform: str | None
    today_replicas: int | None
    today_target: float | None
    session: Callable[[], Session]
    _notes: list[str] = field(default_factory=list, init=False)

    def study(self) -> Study:
        tests = [read_loadtest(path) for path in self.loadtests]
        goal, history = self._goal(tests), None
        if self.endpoint is not None:
            part = self.endpoint, self.variant, self.component
            try:
                history = History(Account(self.session()), *part, self.days, self.hints.gaps, goal)
            except IdleError as idle:
                raise ValueError(f"{idle}, so there is nothing to tune. {self._idle_bill(idle.part)}") from None
            recorded = history.trace
        else:
            recorded = synthetic_trace() if self.trace is None else read_trace(self.trace, self.hints)
        trace = self._checked(recorded)
        base = self._base(trace, goal, tests, history)
        replicas = self._tested(tests) if tests else [self._untested(goal, history)]
        scenarios = self._reachable([self._with_replica(base, replica) for replica in replicas])
        return Study(recorded.summary(), scenarios, *self._today(scenarios, history), self._notes)

    def _goal(self, tests: Sequence[LoadTest]) -> Goal | None:
        """The options overrule what the load tests were run with."""
        if not tests and self.latency is None:
            return None
        if self.budget is not None and not 0 < self.budget <= 0.5:
            raise ValueError(f"--budget is {100 * self.budget:g}; with a latency goal, give above 0 and at most 50")
        percent = None if self.budget is None else round(100 - 100 * self.budget, 9)
        goals = {
            Goal(self.latency or own.seconds, percent or own.percent, own.first_chunk)
            for own in [test.goal for test in tests] or [Goal(0, first_chunk=self.stream)]
        }
        if len(goals) > 1:
            listed = "; ".join(sorted(map(str, goals)))
            raise ValueError(f"the load tests had different goals ({listed}); choose with --latency and --percent")
        goal = goals.pop()
        if self.stream and not goal.first_chunk:
            raise ValueError("the load test timed whole answers; run it again with --stream")
        return goal

    def _idle_bill(self, part: Part) -> str:
        fleet = part.count(part.current)
        if part.current == 0:
            return f"It is at {fleet}."
        instance_type = self.instance_type or (None if part.pools else part.instance_type)
        price = self.prices[-1] if self.prices else self._look_up(instance_type, None)
        if price is None or part.current is None:
            return f"It keeps {fleet} running; pass --price to see what that costs."
        bill = format_dollars(part.current * price * MINUTES_A_MONTH / 60)
        return f"It costs {bill} a month, for {fleet} at ${price:g} an hour; delete it, or let it scale to zero."

    def _checked(self, trace: Trace) -> Trace:
        minutes = len(trace.requests)
        if minutes < FEWEST_MINUTES:
            raise ValueError(f"{trace.name} covers {plural(minutes, 'minute')}; give at least {FEWEST_MINUTES}")
        if not any(trace.requests):
            raise ValueError(f"{trace.name} holds no requests; give a stretch with traffic, or pass --column")
        self._notes += trace.notes
        if self.capacity is None and not (self.latency or self.loadtests):
            self._notes.append(
                "The capacity is assumed, so that a busy minute needs 20 replicas. The costs are not yours, and "
                "nothing can be deployed from them; pass --loadtest or --capacity."
            )
        if minutes < MINUTES_A_DAY:
            self._notes.append("Less than a day of traffic shows no daily peak, so a month's cost is only a guess.")
        elif minutes < 3 * MINUTES_A_DAY:
            self._notes.append("With less than 3 days, no policy can show what it gains from daily cycles.")
        if trace.bucket_s > 60:
            self._notes.append(
                f"The trace has one value for every {format_duration(trace.bucket_s)}, so the unevenness of its "
                "minutes was estimated. Short spikes stay hidden, and can break the goal; export single minutes."
            )
        return with_uneven_minutes(trace)

    def _base(self, trace: Trace, goal: Goal | None, tests: Sequence[LoadTest], history: History | None) -> Scenario:
        """Return what every kind of replica shares."""
        startup = self.startup
        if startup is None and history:
            startup = history.startup_minutes
            source = "is the median of its past scale-outs" if startup is not None else "is assumed"
            self._notes.append(f"The start-up time {source}; --startup sets another.")
        tested_on = {test.subject.platform for test in tests} - {None}
        if len(tested_on) > 1 and not (self.platform or history):
            raise ValueError("the load tests are of both SageMaker and Kubernetes; choose one with --platform")
        platform = self.platform or (None if history else next(iter(tested_on), None)) or "sagemaker"
        component = history.component if history else any(test.subject.component for test in tests)
        if goal and goal.first_chunk and not PLATFORMS[platform].streams:
            raise ValueError("the goal is on a first chunk, and the charts serve no streams; pass --platform sagemaker")
        if self.bounds.minimum == 0 and platform == "kubernetes":
            raise ValueError("--min is 0, but with no pod, nothing counts the requests that would wake one; give 1")
        if self.bounds.minimum == 0 and not component:
            component = True
            self._notes.append("Only an inference component can scale on requests from 0, so the lines are for one.")
        startup = Fleet.startup_minutes if startup is None else startup
        fleet = Fleet(self.capacity or default_capacity(trace), startup, self.bounds)
        budget = goal.budget if goal else 0.01 if self.budget is None else self.budget
        known = bool(goal or self.capacity)
        return Scenario(trace, fleet, Replica("", None), budget, goal, known, platform, component)

    def _tested(self, tests: Sequence[LoadTest]) -> list[Replica]:
        replicas = []
        if len(tests) > 1 and len(self.prices) not in (0, len(tests)):
            raise ValueError(f"there are {len(tests)} load tests; give --price once for each, in order, or not at all")
        prices: Sequence[float | None] = self.prices[-len(tests) :] or [test.subject.price for test in tests]
        types = [self.instance_type or test.subject.instance_type for test in tests]
        for path, test, price, instance_type in zip(self.loadtests, tests, prices, types, strict=True):
            file = path.name.encode(errors="replace").decode()
            name = instance_type if instance_type and types.count(instance_type) == 1 else file * (len(tests) > 1)
            if price is None:
                price = self._look_up(instance_type, test.subject.region, needed=len(tests) > 1)
            if price is None and len(tests) > 1:
                raise ValueError(f"{file} holds no price, so it cannot be compared; give --price for each load test")
            if not test.found_limit and test.per_minute:
                self._notes.append(f"{file} stopped before the goal broke, so a replica may carry more, and cost less.")
            replicas.append(Replica(name, price, instance_type, fit_queue(test)))
        return replicas

    def _untested(self, goal: Goal | None, history: History | None) -> Replica:
        queue = None
        if goal and history:
            queue, found_limit = fit_curve(history.traffic, goal, history.stream_s)
            self._notes.append("The latency is estimated from CloudWatch's, which leaves out the network's share.")
            if not found_limit:
                self._notes.append(
                    "The endpoint was never busy enough to break the goal, so a replica may carry more, and cost "
                    "less; `steadyserve loadtest` finds its limit."
                )
        instance_type = self.instance_type or (history.instance_type if history else None)
        price = self.prices[-1] if self.prices else self._look_up(instance_type, None)
        return Replica(instance_type or "", price, instance_type, queue)

    def _look_up(self, instance_type: str | None, region: str | None, *, needed: bool = False) -> float | None:
        try:
            if instance_type is None:
                return None
            if not (region := region or self.session().region_name):
                raise ValueError(f"the price of {instance_type} depends on the region; pass --region, or --price")
            return hourly_price(self.session(), instance_type, region)
        except ValueError as error:
            if needed or self.instance_type:
                raise
            self._notes.append(f"T{str(error)[1:]}.")
            return None

    def _with_replica(self, base: Scenario, replica: Replica) -> Scenario:
        if not (replica.queue and base.goal):
            return replace(base, replica=replica)
        fleet = Fleet.of(
            replica.queue.server, replica.queue.goal_s(base.goal), base.fleet.startup_minutes, base.fleet.bounds
        )
        if (needed := max(fleet.enough_for(base.trace.peak), self.today_replicas or 0)) > _MOST_QUEUES:
            raise ValueError(
                f"this takes {needed:,} replicas, and queues are simulated for at most {_MOST_QUEUES:,}; "
                "check the trace's unit and the counts that you gave, or pass --capacity instead of a latency goal"
            )
        if fleet.bounds.maximum > _MOST_QUEUES:
            fleet = replace(fleet, bounds=Bounds(fleet.bounds.minimum, _MOST_QUEUES))
            self._notes.append(f"--max was lowered to {_MOST_QUEUES:,}, the most queues that are simulated.")
        return replace(base, fleet=fleet, replica=replica)

    def _reachable(self, scenarios: list[Scenario]) -> list[Scenario]:
        too_slow = [each for each in scenarios if not each.carried]
        problem = f"misses the goal ({scenarios[0].aim}) even when idle"
        if len(too_slow) == len(scenarios):
            raise ValueError(f"a replica {problem}, so more of them cannot help; loosen --latency")
        self._notes += [f"{each.replica.name} is left out, since it {problem}." for each in too_slow]
        if scenarios[0].replica.price is None:
            self._notes.append(
                "Without a price, costs are in replica-hours and leave out the controller; "
                "pass --price or --instance-type."
            )
        return [each for each in scenarios if each.carried]

    def _today(self, scenarios: Sequence[Scenario], history: History | None) -> tuple[Outcome | None, str | None]:
        first = scenarios[0]
        if replicas := self.today_replicas:
            return Outcome(TODAY, first, hold(replicas, first.trace, first.fleet)), plural(replicas, "fixed replica")
        if target := self.today_target:
            name = TRACKING[first.platform_name]
            run = simulate(PEERS[name](target=target), first.trace, first.fleet)
            return Outcome(TODAY, first, run), f"{name} at {target:g} requests a minute"
        if history is None or not history.traffic:
            return None, None
        same = [each for each in scenarios if each.replica.instance_type in (history.instance_type, None)]
        if same or history.instance_type is None or self.instance_type:
            return as_it_ran((same or scenarios)[0], history.traffic, history.policy), history.set_up
        # No load test is of the type that runs now, so only its price and what CloudWatch measured are known.
        price = None if first.replica.price is None else self._look_up(history.instance_type, None)
        if price is None or any(minute.late is None for minute in history.traffic):
            self._notes.append(f"What it ran is left out, since no load test is of {history.instance_type}.")
            return None, None
        replica = replace(first.replica, name=history.instance_type, instance_type=history.instance_type, price=price)
        return as_it_ran(replace(first, replica=replica), history.traffic, history.policy), history.set_up
