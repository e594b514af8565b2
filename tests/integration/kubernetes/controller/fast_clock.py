"""Stands in for `python3 -m MODULE`, and runs it in a world whose time passes `$SPEED` times as fast.

Prometheus stays in real time, so each query and each answer is translated.
"""

import os
import re
import runpy
import sys
import threading
import time
from urllib.parse import parse_qsl, urlencode

from steadyserve_control.kubernetes.transport import HttpServer
from steadyserve_control.prometheus.load import QueriedLoads

SPEED = float(os.environ["SPEED"])
real_time, real_sleep, real_wait, real_request = time.time, time.sleep, threading.Event.wait, HttpServer.request


def in_real_time(query):
    def duration(found):
        return f"{int(found[1]) * (60_000 if found[2] == 'm' else 1) / SPEED:.0f}ms"

    query = re.sub(r"(?:(?<=\[)|(?<=offset ))(\d+)(ms|m)\b", duration, query)
    query = re.sub(r"\brate\(.*?ms\]\)", rf"(\g<0> / {SPEED})", query)
    return re.sub(r"\(time\(\) - |scrape_duration_seconds", rf"{SPEED} * \g<0>", query)


def request(server, method, path, body=None, content_type=""):
    if not path.startswith("/api/v1/query"):
        return real_request(server, method, path, body, content_type)
    form = {key: in_real_time(text) if key == "query" else float(text) / SPEED for key, text in parse_qsl(body)}
    answer = real_request(server, method, path, urlencode(form), content_type)
    result = answer["data"]["result"]
    for series in [{"value": result}] if answer["data"]["resultType"] == "scalar" else result:
        for sample in series.get("values") or [series["value"]]:
            sample[0] *= SPEED
    return answer


time.time = lambda: real_time() * SPEED
time.sleep = lambda seconds: real_sleep(seconds / SPEED)
threading.Event.wait = lambda event, timeout=None: real_wait(event, timeout and timeout / SPEED)
HttpServer.request = request
QueriedLoads._history_budget_s *= SPEED  # A faster clock makes Prometheus no faster.
runpy.run_module(sys.argv[2], run_name="__main__")
