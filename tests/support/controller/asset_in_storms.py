"""A program that runs whichever `steadyserve_control` comes first on the path through LatencyGoal's storms.

Its argument is a workload's parameter, as a template has it. One replica keeps 300 ms up to 820 requests a minute.
"""

import json
import sys
from typing import Any, NamedTuple

import steadyserve_control
from tests.support.controller.aws_chaos import late_share
from tests.support.controller.fake_aws import direct_session
from tests.support.controller.fake_sagemaker import Answers, queueing
from tests.support.controller.world import World, minute_of

CALM, AFTER, USUAL = 20, 100, 6000


class Storm(NamedTuple):
    """The server answers as `broken` says for `minutes`. Without requests `before`, there is no history either."""

    minutes: int = 0
    broken: Any = None
    before: float = USUAL
    server: Any = queueing


def shedding(per_minute):
    return Answers(0.1, 0.02, max(1 - 900 / per_minute, 0))


STORMS = {
    "callers' quick errors": Storm(30, lambda per_minute: Answers(0.002, bad_share=1)),
    "the server's quick errors": Storm(30, lambda per_minute: Answers(0.002, refused_share=1)),
    "an outage with no latency": Storm(60, lambda per_minute: Answers(lost_share=1)),
    "a model too slow for a while": Storm(60, lambda per_minute: Answers(0.8, *queueing(8 * per_minute)[1:])),
    "a lasting step up": Storm(before=USUAL / 8),
    "a launch after quiet hours": Storm(before=USUAL / 500),
    "one replica that queues": Storm(before=0),
    "one replica that sheds": Storm(before=0, server=shedding),
}


def weather(storm, parameter):
    world, start = World(direct_session), CALM if storm.before else 0
    end = start + storm.minutes

    def in_flight(minute):
        return 0 if minute < -240 else (USUAL if minute >= start else storm.before) / 120

    replicas = world.add(count=round(storm.before / 700) or 1, in_flight=in_flight)
    world.aws.parameters[world.parameter_of(replicas)] = (parameter, world.aws.now)
    counts, alarms = [], []
    for minute in range(end + AFTER):
        # The fake works out a past minute when it is read, and the controller reads it two minutes late.
        replicas.server = storm.broken if start <= minute - 2 < end and storm.broken else storm.server
        world.run()
        assert minute_of(world.scheduled) == minute
        counts.append(replicas.desired)
        alarms.append(bool(world.health["FailingWorkloads"]))
    return {
        "bad_minutes": sum(late_share(replicas, 0.3, range(one, one + 1)) >= 0.2 for one in range(end, end + AFTER)),
        "counts": counts[start:],
        "alarms": alarms[start:],
    }


if __name__ == "__main__":
    found = {name: weather(storm, sys.argv[1]) for name, storm in STORMS.items()}
    print(json.dumps({"code": steadyserve_control.__file__, "storms": found}))
