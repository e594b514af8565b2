"""What is wrong with the controllers that hold a part."""

from steadyserve_cli.operate.account import Json
from steadyserve_cli.operate.diagnosis.findings import ERROR, WARNING, Found, judged
from steadyserve_cli.operate.model.parts import Part
from steadyserve_cli.operate.model.tracking import (
    ceilings,
)
from steadyserve_cli.operate.model.wording import duration, number
from steadyserve_control import policy as built_in_policies
from steadyserve_control.operations import WorkloadStatus
from steadyserve_control.spec.checks import is_finite
from steadyserve_control.spec.metrics import find_metric
from steadyserve_control.spec.signals import PERCENT, SIGNALS, Objection, judge_percent

SILENT_CONTROLLER_S = 300


def controller_state(part: Part, controller: WorkloadStatus, now: float) -> Found:
    if controller.settings_problem:
        yield ERROR, "controller-settings", controller.settings_problem
    objection = controller.objection or target_objection(part, controller, controller.settings)
    if objection:
        yield judged(objection)
    # `trouble` is what the controller's own alarm counts, which includes a fatal objection.
    if controller.trouble and not (objection and objection.message == controller.trouble):
        yield ERROR, "controller-failing", controller.trouble
    elif controller.failures:
        yield (
            ERROR,
            "controller-failing",
            f"the controller failed ({controller.failures} in a row): {controller.failure}",
        )
    if controller.held_back and controller.held_back not in (controller.trouble or ""):
        yield WARNING, "held-back", controller.held_back
    if controller.last_tick is None:
        yield WARNING, "controller-new", "the controller has not run yet; it should within two minutes of a deploy"
    elif now - controller.last_tick > SILENT_CONTROLLER_S:
        silence = duration(now - controller.last_tick)
        yield ERROR, "controller-silent", f"the controller last ran {silence} ago; check its schedule and its logs"
    if controller.paused:
        yield WARNING, "paused", f"the controller is paused; {part.command('resume')} ends that"


def two_controllers(part: Part) -> str:
    tables = " and ".join(controller.table for controller in part.writing_controllers)
    return f"the controllers {tables} all hold it, and undo each other while they run; keep `scale_with` in one stack"


def target_objection(part: Part, controller: WorkloadStatus, settings: Json) -> Objection | None:
    """Judge a percent target against what the load can really read, which the controller itself does not know."""
    signal, target = SIGNALS.get(controller.load_source or ""), settings.get("target")
    if not (signal and signal.unit == PERCENT and part.kind in signal.totals and is_finite(target)):
        return None
    metric = find_metric(part.kind, signal.totals[part.kind].measure)
    if not metric or not (known := [full for full in ceilings(metric, part).values() if full is not None]):
        return None
    most = min(known) / (controller.load_devices if metric.summed_over else 1)
    tolerance = settings["tolerance"] if is_finite(settings.get("tolerance")) else 0
    objection = judge_percent("target", 100 * target / most if most else 100, tolerance=max(tolerance, 0))
    if most >= 100 or not (objection and objection.fatal):
        return None
    fault = (
        f"target is {number(target)}, but its load reads {number(most)}% at most here, so the fleet would never grow"
    )
    message = f"{fault}; deploy it again with this version and its real instance type, or give a target below that"
    # A user's policy may mean something else by its target.
    return objection._replace(message=message, fatal=controller.policy in built_in_policies.__all__)
