"""The installed command, as its own process, against moto on loopback."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environment import ROOT

COMMAND = Path(sys.executable).with_name("steadyserve")
MANUAL = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in ("cli", "cli-status", "cli-scaling"))


@pytest.fixture
def installed(aws, server, tmp_path):
    def installed(line, exits=0, **variables):
        env = {name: value for name, value in (server.env | variables).items() if value is not None}
        result = subprocess.run(
            [COMMAND, *shlex.split(line)], env=env, cwd=tmp_path, input="", capture_output=True, text=True, timeout=120
        )
        assert result.returncode == exits, result.stdout + result.stderr
        return result

    return installed


def test_an_operators_day(aws, installed):
    aws.add_endpoint()
    aws.post("static/sagemaker/endpoint-results", {"results": [{"Body": '{"predictions": [3.5]}'}]})
    assert installed("""invoke ranker '{"instances": [1]}'""").stdout == '{"predictions": [3.5]}'
    installed("scale ranker --max 10 --cpu 70", exits=1)
    assert aws.targets() == []
    installed("scale ranker --max 10 --cpu 70 --yes")
    installed("set ranker max=20 --yes")
    installed("pause ranker --yes")
    aws.resize(7)
    status = json.loads(installed("status ranker --json").stdout)
    assert (status["endpoint"]["parts"][0]["current"], [each["code"] for each in status["findings"]]) == (7, ["paused"])
    installed("resume ranker --yes")
    removed = installed("reset ranker --yes --json").stdout
    assert (aws.targets(), installed("wait ranker").stdout) == (
        [],
        "ranker is InService, AllTraffic has 2 instances.\n",
    )
    installed(f"scale ranker --yes --restore {shlex.quote(removed)}")
    assert (aws.bounds(), aws.tracking()["steadyserve-Cpu"]["TargetValue"]) == ([(1, 20)], 280)


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        ("", {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "no AWS credentials were found"),
        ("", {"AWS_REGION": None, "AWS_DEFAULT_REGION": None}, "no AWS region is set"),
        ("", {"AWS_REGION": "eu-west-1"}, "there is no endpoint 'ranker' in eu-west-1"),
        ("--region eu-west-2", {}, "there is no endpoint 'ranker' in eu-west-2"),
        ("--profile absent", {}, "there is no AWS profile 'absent'"),
    ],
)
def test_a_set_up_error_is_one_line(aws, installed, tmp_path, options, variables, message):
    aws.add_endpoint()
    result = installed(f"status ranker {options}", exits=1, BOTO_CONFIG=str(tmp_path / "none"), **variables)
    (line,) = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("line", "message"),
    [("reset ranker --count 1 <&-", "add --yes"), ("invoke ranker <&- >&-", "standard input is empty")],
)
def test_a_closed_stream_is_an_empty_one(aws, server, line, message):
    aws.add_endpoint()
    command = f"{shlex.quote(str(COMMAND))} {line}"
    result = subprocess.run(command, shell=True, env=server.env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, aws.counts()) == (1, {"AllTraffic": 2})
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", ["rollback", "train"])
def test_a_pipelines_command_recognises_an_endpoints_name(aws, run, command):
    aws.add_endpoint()
    assert (
        "ranker is an endpoint, and this command takes a training pipeline" in run(f"{command} ranker", exits=1).stderr
    )
    assert "there is no training pipeline 'rankr'" in run(f"{command} rankr", exits=1).stderr


def test_a_profile_gives_the_credentials_and_the_region(installed, tmp_path):
    (tmp_path / "config").write_text("[profile p]\nregion=ap-south-1\naws_access_key_id=a\naws_secret_access_key=b\n")
    unset = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_DEFAULT_REGION"))
    result = installed("status --profile p", AWS_CONFIG_FILE="config", **unset)
    assert result.stdout == "There are no endpoints in ap-south-1.\n"


@pytest.mark.parametrize(
    "line", ["status", "wait", "invoke [1]", "scale --max 2", "pause", "resume", "set a=1", "reset", "history"]
)
def test_every_command_names_a_missing_endpoint(run, line):
    name, _, rest = line.partition(" ")
    (error,) = run(f"{name} absent {rest}", exits=1).stderr.splitlines()
    assert error.startswith("Error: there is no endpoint 'absent' in us-east-1")


@pytest.mark.parametrize(
    ("line", "heavy"),
    [("--help", {"aws_cdk", "cdk8s", "jsii", "boto3", "botocore"}), ("status", {"aws_cdk", "cdk8s", "jsii"})],
)
def test_it_loads_only_what_it_needs(installed, line, heavy):
    timings = installed(line, PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
    loaded = {timing.rpartition("|")[2].strip().partition(".")[0] for timing in timings}
    assert "click" in loaded
    assert loaded & heavy == set()


def test_check_starts_no_node_process(installed, tmp_path):
    stack = {"type": "aws:cloudformation:stack", "environment": "aws://unknown-account/unknown-region"}
    (tmp_path / "manifest.json").write_text(
        json.dumps({"artifacts": {"S": stack | {"properties": {"templateFile": "t"}}}})
    )
    (tmp_path / "t").write_text("{}")
    result = installed("check .", PATH="", PYTHONPROFILEIMPORTTIME="1")
    assert result.stdout == "Passed. Stacks checked: S.\n"
    assert "jsii" not in result.stderr


def test_the_manuals_commands_run(aws, run, tmp_path, monkeypatch):
    aws.add_endpoint()
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("1,2\n")
    lines = [line for block in re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL) for line in block.splitlines()]
    assert len(lines) > 10
    for line in lines:
        command, _, output = line.partition("  #")[0].removeprefix("steadyserve ").partition(" > ")
        printed = run(command, input="y\n").stdout
        if output:
            Path(output.strip()).write_text(printed)
    assert aws.bounds() == [(2, 30)]


def test_the_manuals_python_runs(aws):
    aws.add_endpoint()
    aws.add_target(2, 9)
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    sizes = []
    names["at_fixed_size"](aws, "ranker", lambda: sizes.append((aws.counts(), aws.bounds())))
    assert (sizes, aws.bounds()) == ([({"AllTraffic": 1}, [])], [(2, 9)])


def test_the_manual_lists_every_command_and_finding(run):
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    manual = MANUAL + (ROOT / "docs" / "check.md").read_text()
    source = "".join(path.read_text() for path in (ROOT / "cli" / "steadyserve_cli" / "operate").rglob("*.py"))
    codes = re.findall(r'(?:ERROR|WARNING),\s+"([a-z-]+)"', source) + re.findall(r'_error\(.*, "([a-z-]+)"\)', source)
    assert "status" in commands
    assert {"cannot-wake", "name-taken"} < set(codes)
    assert [name for name in [*commands, *codes] if f"`{name}`" not in manual] == []
