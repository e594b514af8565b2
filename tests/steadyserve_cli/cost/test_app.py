"""`cost --app`, on apps that the real constructs synthesize. The session can reach nothing but a price list."""

import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import aws_cdk as cdk
import pytest
import yaml
from click.testing import CliRunner

from steadyserve import Endpoint, Hysteresis, LatencyGoal, ServerlessEndpoint, SharedLimit, TensorFlowModel
from steadyserve_cli.commands import cost
from steadyserve_cli.main import main
from steadyserve_control.spec.built_in_policies import CONTROLLER_MONTHLY_USD
from tests.support.environment import ROOT
from tests.support.price_list import price_answer

PRICES = {"ml.c5.xlarge": 0.2, "ml.c5.2xlarge": 0.4, "ml.c5.4xlarge": 1.0}  # $146, $292 and $730 a month.


def model(stack):
    return TensorFlowModel(stack, "Model", model_data="s3://models/model.tar.gz", framework_version="2.20")


def tracked(app, instance_type="ml.c5.xlarge", most=10, **options):
    stack = cdk.Stack(app, "Serving")
    endpoint = Endpoint(stack, "Endpoint", model=model(stack), instance_type=instance_type, **options)
    endpoint.auto_scale(min_capacity=2, max_capacity=most).scale_on_invocations(per_minute=600)


def mixed(app):
    stack, other = cdk.Stack(app, "Serving"), cdk.Stack(app, "Other", env={"region": "eu-west-1"})
    shared = model(stack)
    for name, policy in (("a", LatencyGoal(seconds=1)), ("b", Hysteresis(target=4))):
        endpoint = Endpoint(stack, name, endpoint_name=name, model=shared, instance_type="ml.c5.xlarge")
        endpoint.auto_scale(max_capacity=3).scale_with(policy)
    ServerlessEndpoint(other, "Rare", endpoint_name="rare", model=model(other))
    theirs = Endpoint.from_endpoint_name(other, "Theirs", "theirs", instance_type="ml.c5.xlarge")
    theirs.auto_scale(max_capacity=7).scale_on_invocations(per_minute=600)
    cdk.CfnResource(other, "Nat", type="AWS::EC2::NatGateway", properties={"SubnetId": "subnet-12345678"})


def watched(app):
    stack = cdk.Stack(app, "Serving")
    endpoint = Endpoint(stack, "Endpoint", model=model(stack), instance_type="ml.c5.xlarge", initial_instance_count=3)
    endpoint.auto_scale(max_capacity=20).scale_with(Hysteresis(target=4), observe_only=True)


def limited(total, small_each=1, large_each=1):
    def build(app):
        stack = cdk.Stack(app, "Serving")
        shared, limit = model(stack), SharedLimit(stack, "Limit", total=total)
        for name, size, each in (("Small", "xlarge", small_each), ("Large", "4xlarge", large_each)):
            endpoint = Endpoint(stack, name, endpoint_name=name, model=shared, instance_type=f"ml.c5.{size}")
            endpoint.auto_scale(max_capacity=8).scale_with(Hysteresis(target=4), limit=limit.share(each=each))
        theirs = Endpoint.from_endpoint_name(stack, "Theirs", "theirs", instance_type="ml.c5.xlarge")
        theirs.auto_scale(max_capacity=9).scale_with(Hysteresis(target=4), limit=limit.share())

    return build


def plain(app):
    """Someone else's template: a host that SageMaker scales, and a count that is a parameter."""
    stack = cdk.Stack(app, "Plain")
    count = cdk.CfnParameter(stack, "Count", type="Number").value_as_number
    managed = {"Status": "ENABLED", "MinInstanceCount": 0, "MaxInstanceCount": 4}
    variants = [
        {"VariantName": "Host", "InstanceType": "ml.c5.4xlarge", "ManagedInstanceScaling": managed},
        {
            "VariantName": "B",
            "InstanceType": "ml.c5.xlarge",
            "InitialInstanceCount": count,
            "ModelName": cdk.Fn.import_value("model"),
        },
    ]
    kind = "AWS::SageMaker::Endpoint"
    config = cdk.CfnResource(stack, "Config", type=f"{kind}Config", properties={"ProductionVariants": variants})
    name = config.get_att("EndpointConfigName")
    cdk.CfnResource(stack, "Endpoint", type=kind, properties={"EndpointConfigName": name})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apps")
    for name, build in {
        "main.out": tracked,
        "cdk.out": lambda app: tracked(app, most=20),
        "pools.out": lambda app: tracked(app, fallback_instance_types=["ml.c5.4xlarge", "ml.c5.2xlarge"]),
        "mixed.out": mixed,
        "watched.out": watched,
        "plain.out": plain,
        "four.out": limited(4),
        "nine.out": limited(9),
    }.items():
        build(app := cdk.App(outdir=str(folder / name)))
        app.synth()
    (folder / "prices.json").write_text(json.dumps(PRICES))
    (folder / "none.json").write_text("{}")
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    listed = {("us-east-1", name): 2 * price for name, price in PRICES.items()}
    pricing = SimpleNamespace(get_products=lambda **query: price_answer(listed, query))
    session = SimpleNamespace(region_name="us-east-1", client=lambda service, **_: {"pricing": pricing}[service])
    monkeypatch.setattr(cost, "open_session", lambda profile, region: session)
    monkeypatch.chdir(folder)

    def run(line, exits=0):
        result = CliRunner().invoke(main, f"cost {line}", catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return json.loads(result.stdout) if "--json" in line and exits < 2 else result.output

    return run


def ends(minimum, maximum):
    return {"minimum": minimum, "maximum": maximum}


def test_a_bill_is_its_instances_and_target_trackings_two_alarms(run):
    assert run("--app main.out --prices prices.json --json")["monthly_usd"] == ends(292.2, 1460.2)


def test_the_maximum_of_pools_is_of_the_dearest_type(run):
    assert run("--app pools.out --prices prices.json --json")["monthly_usd"] == ends(292.2, 7300.2)


def test_each_stack_has_its_controller_and_what_is_left_out_is_named(run):
    found = run("--app mixed.out --prices prices.json --json")
    serving, other = found["stacks"]
    items = {each["item"]: each["monthly_usd"] for each in serving["items"]}
    assert items["endpoint a, variant AllTraffic"] == items["endpoint b, variant AllTraffic"] == ends(146, 438)
    # One controller serves both, so it costs more than with either alone, and less than two controllers.
    assert 7 < items["controller"]["minimum"] + items["alarms"]["minimum"] < 10.4
    assert other["monthly_usd"] == ends(0.2, 0.2)
    assert found["monthly_usd"]["maximum"] == pytest.approx(serving["monthly_usd"]["maximum"] + 0.2)
    for words in (
        "serverless endpoint rare",
        "theirs, variant AllTraffic, which the app scales from 1 to 7",
        "1 EC2::Nat",
    ):
        assert words in " ".join(found["left_out"])


def test_a_policy_that_only_watches_adds_its_controller_and_no_instances(run):
    bill = pytest.approx(3 * 146 + CONTROLLER_MONTHLY_USD["Hysteresis"])
    assert run("--app watched.out --prices prices.json --json")["monthly_usd"] == ends(bill, bill)


@pytest.mark.parametrize(
    ("total", "small_each", "large_each", "slack"),
    [(3, 1, 1, 0), (9, 1, 1, 0), (99, 1, 1, 0), (18, 1, 8, 730), (6, 2, 2, 0), (4.3, 0.2, 1, 730), (12, 2, 3, 730)],
)
def test_a_shared_limit_caps_the_maximum_at_the_dearest_fleet_that_fits(
    run, tmp_path, total, small_each, large_each, slack
):
    """Where instances count unequally, the ceiling may be too high by part of one."""
    limited(total, small_each, large_each)(app := cdk.App(outdir=str(tmp_path)))
    app.synth()
    found = run(f"--app {tmp_path} --prices prices.json --json")["monthly_usd"]
    fleets = product(range(1, 9), repeat=2)
    dearest = max(146 * a + 730 * b for a, b in fleets if a * small_each + b * large_each + 1 <= total)
    assert -0.01 <= found["maximum"] - found["minimum"] + 146 + 730 - dearest <= slack + 0.01


def test_raising_a_shared_limit_is_a_rise(run, tmp_path):
    line = "--app nine.out --against four.out --max-increase 0 --json --prices"
    assert run(f"{line} prices.json", 1)["change_usd"] == ends(0, 5 * 730)
    (prices := tmp_path / "prices.json").write_text('{"ml.c5.4xlarge": 1}')
    assert run(f"{line} {prices}", 1)["change_usd"] == ends(0, None)


def test_a_count_that_is_not_known_makes_the_bill_unknown(run):
    found = run("--app plain.out --prices prices.json --json")
    assert found["monthly_usd"] == ends(None, None)
    assert "--parameter Count=VALUE" in found["unknown"][0]
    assert run("--app plain.out --prices prices.json --parameter Count=3 --json")["monthly_usd"] == ends(438, 3358)


@pytest.mark.parametrize(
    ("line", "change", "exits"),
    [
        ("cdk.out --against main.out --prices prices.json --max-increase 1460", ends(0, 1460), 0),
        ("cdk.out --against main.out --prices prices.json --max-increase 1459.99", ends(0, 1460), 1),
        ("cdk.out --against main.out --prices prices.json --max-increase 100%", ends(0, 1460), 0),
        ("cdk.out --against main.out --prices prices.json --max-increase 99%", ends(0, 1460), 1),
        ("main.out --against cdk.out --prices prices.json --max-increase 0", ends(0, -1460), 0),
        ("cdk.out --against main.out --prices none.json --max-increase 99999", ends(0, None), 1),
        ("main.out --against main.out --prices none.json --max-increase 0", ends(0, 0), 0),
        ("main.out --against plain.out --prices prices.json --max-increase 99999", ends(None, None), 1),
    ],
)
def test_the_limit_on_a_rise(run, line, change, exits):
    found = run(f"--app {line} --json", exits)
    assert (found["change_usd"], found["passed"]) == (change, not exits)


def test_the_table_shows_a_stack_that_goes_and_an_unknown_price(run):
    lines = [
        " ".join(line.split()) for line in run("--app main.out --against mixed.out --prices none.json").splitlines()
    ]
    assert "Other $0.00 $0.00 -$0.20 -$0.20" in lines
    assert "Total unknown unknown" in lines[lines.index("Other $0.00 $0.00 -$0.20 -$0.20") + 2]
    assert "Unknown: the price of ml.c5.xlarge is unknown; add it to none.json." in lines


def test_list_prices_can_be_saved(run, tmp_path):
    assert "upper bound" in run(f"--app main.out --save-prices {tmp_path}/saved.json")
    assert json.loads((tmp_path / "saved.json").read_text()) == {"ml.c5.xlarge": 0.4}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_price_file_as_windows_saves_it(run, tmp_path, encoding):
    (tmp_path / "p.json").write_text(json.dumps(PRICES, indent=2), encoding, newline="\r\n")
    assert run(f"--app main.out --prices {tmp_path}/p.json --json")["monthly_usd"] == ends(292.2, 1460.2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not JSON"),
        ("[]", "does not hold a JSON object"),
        ('{"c5.xlarge": 1}', "has 'c5.xlarge': 1"),
        *(
            (f'{{"ml.c5.xlarge": {price}}}', "give US dollars an hour")
            for price in ('"0.2"', -1, "NaN", "true", "null")
        ),
        ('{"ml.c5.xlarge": 1, "ml.c5.xlarge": 2}', "two prices for ml.c5.xlarge"),
    ],
)
def test_a_doubtful_price_file_is_refused(run, tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)
    assert message in run(f"--app main.out --prices {tmp_path}/p.json", exits=1)


@pytest.mark.parametrize("line", ["--max-increase 5", "--against main.out --max-increase 1,000", "--json --markdown"])
def test_options_that_make_no_sense(run, line):
    assert "Usage" in run(f"--app main.out {line}", exits=2)


def test_the_workflows_command_needs_no_credentials_or_region_and_fails_the_build(folder, tmp_path):
    steps = yaml.safe_load((ROOT / "examples" / "ci" / "serving-cost.yml").read_text())["jobs"]["cost"]["steps"]
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    done = subprocess.run(steps[-1]["run"], shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, "rises by $1,460.00 a month, over $500.00" in done.stderr) == (1, True)
    summary = (tmp_path / "summary.md").read_text()
    assert "| 2 to 10 ml.c5.xlarge \N{RIGHTWARDS ARROW} 2 to 20 ml.c5.xlarge |" in summary
    assert r"| **Total** |  | **\$292.20** | **\$2,920.20** | **\$0.00** | **+\$1,460.00** |" in summary
