"""The command against a real server on loopback."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from aiohttp import web

from steadyserve_cli.loadtest.judging import judge
from steadyserve_cli.loadtest.sender import open_sender
from steadyserve_cli.loadtest.targets import url_target
from steadyserve_cli.payloads import Payload
from steadyserve_cli.simulation.goal import Goal
from tests.support.environment import free_port
from tests.support.queueing_server import QueueingServer


def written():
    [path] = Path().glob("loadtest-*.json")
    return json.loads(path.read_text())


def test_a_run_up_to_the_cap(run, server):
    Path("varied.jsonl").write_text("[1]\n[2]\n[3, 4]\n[5]\n")
    outcome = run(
        f"--url '{server.url}/predict?key=secret' varied.jsonl --header 'X-Key: secret' --replicas 2 --price 0.72",
        input="y\n",
    )
    assert "4 payloads of 3 to 6 bytes (application/json)" in outcome.stderr
    assert "40 requests a second, and 5 minutes in all" in outcome.stderr
    assert "One replica carries at least 1,200 requests a minute (20 a second)" in outcome.stdout
    # $10 flat out. How much random arrivals add depends on the latencies that this machine had.
    assert float(re.search(r"A million requests cost \$([\d.]+)", outcome.stdout)[1]) >= 10
    assert "LatencyGoal(seconds=20)" in outcome.stdout
    assert Counter(seen.body for seen in server.seen) == dict.fromkeys([b"[1]", b"[2]", b"[3, 4]", b"[5]"], 5)
    assert {(seen.path, seen.headers["x-key"]) for seen in server.seen} == {("/predict?key=secret", "secret")}
    test = written()
    assert [(step["per_second"], step["requests"]) for step in test["steps"]] == [(20, 5), (40, 10)]
    assert (test["format"], test["ending"]) == (1, "max-rate")
    assert "secret" not in json.dumps(test) + outcome.output


@pytest.mark.parametrize(("options", "answer", "exits"), [("", "n\n", 1), ("", "", 1), ("--dry-run --yes", "", 0)])
def test_nothing_is_sent_without_a_yes(run, server, options, answer, exits):
    assert "nothing was sent" in run(f"--url {server.url} [1] {options}", exits, answer).stderr
    assert (server.seen, list(Path().iterdir())) == ([], [])


def test_an_earlier_file_is_kept(run, server):
    for _ in range(2):
        run(f"--url {server.url} [1] --yes --start-rate 40 --arrivals random")
    assert len(list(Path().glob("loadtest-*.json"))) == 2


@pytest.mark.parametrize("status", [400, 302, 503])
def test_a_bad_first_answer_ends_it(run, server, status):
    server.intercept = lambda seen: web.Response(status=status, text="no \x1b[2Jinput", headers={"Location": "/other"})
    assert f"HTTP {status} no [2Jinput" in run(f"--url {server.url} [1] --yes", exits=1).stderr
    assert len(server.seen) == 1


def test_nobody_listens(run):
    assert "Cannot connect" in run(f"--url http://127.0.0.1:{free_port()} [1] --yes", exits=1).stderr


@pytest.mark.parametrize("status", [500, 503])
def test_a_server_that_fails_for_good_stops_it_with_the_steps_so_far(run, server, status):
    server.intercept = lambda seen: web.Response(status=status, text="gone") if len(server.seen) > 10 else None
    outcome = run(f"--url {server.url} [1] --yes --latency 3s --json", exits=1)
    assert "Stopped on errors" in outcome.stderr
    assert (written()["ending"], json.loads(outcome.stdout)["per_minute"]) == ("errors", 1200)
    assert len(server.seen) <= 21


def test_a_model_that_is_too_slow_gets_no_load(run, server):
    server.mean_s = 0.05
    assert "even when nearly idle" in run(f"--url {server.url} [1] --yes --latency 10ms", exits=1).stderr
    assert len(server.seen) == 5


def test_the_time_cap_cuts_off_a_server_that_hangs(run, server):
    server.mean_s = 600
    assert "The time ran out" in run(f"--url {server.url} [1] --yes --max-time 0.5", exits=1).stderr


def test_a_deployment_that_grows_voids_the_step(run, server, tmp_path, monkeypatch):
    def pods(count):
        document = {"metadata": {}, "spec": {"replicas": count}, "status": {"readyReplicas": count}}
        Path("deployment.json").write_text(json.dumps(document))

    Path("kubectl").write_text('#!/bin/sh\necho "$@" > arguments\ncat deployment.json\n')
    Path("kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    pods(2)
    server.intercept = lambda seen: pods(3) if len(server.seen) == 12 else None
    outcome = run(f"--url {server.url} [1] --yes --deployment serving/ranker", exits=1)
    assert "2 of 2 replicas ready, then 3 of 3" in outcome.stderr
    assert ([step["verdict"] for step in written()["steps"]], written()["per_minute"]) == (
        ["held", "fleet-changed"],
        600,
    )
    assert Path("arguments").read_text().endswith("--namespace=serving -- ranker\n")


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)])
def test_a_signal_keeps_the_steps_so_far(server, tmp_path, name, status):
    options = f"--url {server.url} [1] --latency 20s --step 1 --max-time 5m --start-rate 5 --max-rate 200 --yes -o out"
    command = [Path(sys.executable).with_name("steadyserve"), "loadtest", *options.split()]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        # A shell has its background jobs ignore the signal, and children inherit that.
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
    ) as process:
        next(line for line in process.stdout if "held" in line)
        process.send_signal(signal.Signals[name])
        assert ("One replica carries at least" in process.stdout.read()) == (name != "SIGKILL")
    kept = json.loads((tmp_path / "out").read_text())
    assert (process.returncode, kept["ending"], kept["steps"][0]["per_second"]) == (status, "interrupted", 5)


def volley_at(server, goal, offsets, on_sent=lambda volley: None):
    async def send():
        target = url_target(server.url, {}, None, None)
        async with open_sender(target, [Payload(b"[1]", "application/json")], goal) as sender:
            return await sender.volley(offsets, on_sent)

    return asyncio.run(send())


def test_requests_do_not_wait_for_earlier_answers():
    with QueueingServer(workers=150, mean_s=3).running() as server:
        volley = volley_at(server, Goal(20), [0] * 150)
    assert len(volley.requests) == 150
    assert max(seen.time for seen in server.seen) < min(seen.time + seen.latency_s for seen in server.seen)


def test_a_stall_of_the_generator_counts_from_when_each_request_was_due(server):
    def stall(volley):
        time.sleep(0.8 * (len(volley.requests) == 1))

    volley = volley_at(server, Goal(0.3), [0, 0.1, 0.2], stall)
    assert volley.requests[0].latency_s > 0.8
    assert judge(volley, 10, Goal(0.3)).verdict == "generator"


def test_an_overloaded_server_is_spared_the_rest_of_the_step():
    with QueueingServer(workers=1, mean_s=5, max_wait_s=0.5).running() as server:
        server.intercept = lambda seen: web.Response(status=429)
        volley = volley_at(server, Goal(1), [index / 10 for index in range(300)])
    assert len(volley.requests) < 100


def test_a_stream_is_timed_to_its_first_chunk_and_read_to_its_end(server):
    server.chunks, server.mean_s = 10, 2
    [first], [whole] = (volley_at(server, Goal(20, first_chunk=stream), [0]).requests for stream in (True, False))
    assert 0.2 <= first.latency_s < server.seen[0].latency_s
    assert whole.latency_s >= 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{url} [1] --latency 300", "'300' is not a latency; give a number with its unit"),
        ("{url} [1] --latency 0ms", "out of range"),
        ("{url} [1] --start-rate 50", "--start-rate (50.0) is above --max-rate (40.0)"),
        ("{url} [1] --step 10m", "holds no step of 600 s"),
        ("{url} [1] --variant A", "--variant has no use with --url"),
        ("{url} [1] --header nocolon", "not a name, a colon and a value"),
        ("{url} [1] -o nowhere/out.json", "cannot be written"),
        ("{url} one.json -o one.json", "the payload's own file"),
        ("{url} two.json", "there is no file two.json"),
        ("{url} -", "add --yes"),
        ("{url} ranker [1]", "give ENDPOINT and PAYLOAD, or --url and PAYLOAD"),
        ("--url localhost/predict [1]", "give a whole address"),
        ("ranker [1] --deployment ranker", "--deployment needs --url"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(run, server, line, message):
    Path("one.json").write_text("[1]")
    usage = any(words in message for words in ("--url", "latency", "range", "colon", "--yes"))
    assert message in run(line.format(url=f"--url {server.url}"), exits=2 if usage else 1, input="y\n").stderr
    assert server.seen == []


WORD = 'data: {"choices": [{"delta": {"content": "Good"}}]}\n\n'


@pytest.mark.parametrize("option", ["--stream", ""])
@pytest.mark.parametrize(
    ("rest", "message"),
    [('data: {"error": {"message": "the engine died"}}\n\ndata: [DONE]\n\n', "the engine died"), ("", "cut short")],
)
def test_a_stream_that_goes_wrong_after_its_200_has_failed(run, server, option, rest, message):
    server.intercept = lambda seen: web.Response(text=WORD + rest, content_type="text/event-stream")
    outcome = run(f"--url {server.url} [1] --yes {option}", exits=1)
    assert message in outcome.stderr
    assert "carries" not in outcome.stdout


def test_a_ping_does_not_stop_the_first_chunks_clock(server):
    async def pieces():
        yield b': ping\n\ndata: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n'
        await asyncio.sleep(0.4)
        yield f"{WORD}data: [DONE]\n\n".encode()

    server.intercept = lambda seen: web.Response(body=pieces())
    [request] = volley_at(server, Goal(20, first_chunk=True), [0]).requests
    assert request.latency_s >= 0.4


def test_the_time_between_tokens_counts_those_that_arrive_together(run, server):
    async def pieces():
        yield WORD.encode()
        await asyncio.sleep(0.4)
        yield f": ping\n\n{WORD * 4}data: [DONE]\n\n".encode()

    server.intercept = lambda seen: web.Response(body=pieces())
    assert "between tokens)" in run(f"--url {server.url} [1] --yes --stream --max-rate 20").stdout
    (step,) = written()["steps"]
    assert step["between_tokens_s"] == pytest.approx(step["stream_s"] / 4, rel=0.2)


def test_time_that_runs_out_on_a_server_that_went_silent_is_a_failure(run, server):
    server.intercept = lambda seen: setattr(server, "mean_s", 600) if len(server.seen) > 10 else None
    assert "no answer for the last" in run(f"--url {server.url} [1] --yes --latency 1s --max-time 4", exits=1).stderr
    assert (written()["ending"], written()["per_minute"]) == ("errors", 1200)


@pytest.mark.parametrize(
    ("name", "sent_as"), [("rows.libsvm", "text/libsvm"), ("rows.tsv", "text/tab-separated-values")]
)
def test_each_line_of_another_format_is_sent_as_that(run, server, name, sent_as):
    Path(name).write_text("1 1:0.5\r\n0 2:3\r\n")
    run(f"--url {server.url} {name} --each-line --yes --start-rate 40")
    assert {(seen.headers["Content-Type"], seen.body) for seen in server.seen} == {
        (sent_as, b"1 1:0.5"),
        (sent_as, b"0 2:3"),
    }


def test_lines_of_an_unknown_format_ask_for_their_type(run, server):
    Path("rows").write_text("1 1:0.5\n")
    assert "add --content-type" in run(f"--url {server.url} rows --each-line --yes", exits=1).stderr
