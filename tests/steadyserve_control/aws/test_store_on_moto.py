"""The lock against a DynamoDB that we did not write. moto evaluates the conditions."""

import pytest

from steadyserve_control.aws.clients import Clients
from steadyserve_control.aws.dynamodb import Table
from steadyserve_control.aws.platform import aws_ports
from steadyserve_control.aws.telemetry import LogReporter
from steadyserve_control.loop.ports import StaleItemError
from steadyserve_control.loop.tick import Tick
from steadyserve_control.policy import Hysteresis
from tests.support.controller.world import TABLE


@pytest.fixture(scope="module")
def dynamodb():
    import boto3
    from moto import mock_aws

    with mock_aws():
        yield boto3.client("dynamodb")


@pytest.fixture
def table(dynamodb):
    dynamodb.create_table(
        TableName=TABLE,
        KeySchema=[{"AttributeName": "workload", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "workload", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    yield Table(dynamodb, TABLE)
    dynamodb.delete_table(TableName=TABLE)


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_writers_that_read_the_same_item_only_the_first_wins(table, exists):
    if exists:
        table.put(table.get("a"), 1)
    first, second = table.get("a"), table.get("a")
    first.set_paused(True)
    table.put(first, 2)
    with pytest.raises(StaleItemError):
        table.put(second, 3)
    table.put(first, 4)
    assert (table.get("a").paused, table.scan()["a"].written) == (True, 4)


def test_an_item_that_was_written_meanwhile_is_not_deleted(table):
    table.put(table.get("a"), 1)
    stale, fresh = table.get("a"), table.get("a")
    table.put(fresh, 2)
    with pytest.raises(Exception, match="ConditionalCheckFailed"):
        table.delete(stale)
    table.delete(fresh)
    assert table.scan() == {}


def test_what_we_do_not_understand_is_written_back_unchanged(table, dynamodb):
    foreign = {"overrides": {"N": "1"}, "note": {"L": [{"S": "x"}]}, "paused": {"S": "yes"}}
    dynamodb.put_item(TableName=TABLE, Item={"workload": {"S": "a"}, **foreign})
    table.put(item := table.get("a"), 1)
    assert item.paused
    assert dynamodb.scan(TableName=TABLE)["Items"][0].items() >= foreign.items()


@pytest.mark.parametrize("ticks_before", [0, 1])
def test_two_ticks_that_race_from_the_same_read_resize_once(world, table, ticks_before):
    def tick():
        ports = aws_ports(Clients(world.session), TABLE, world.aws, LogReporter(world.lines.append))
        Tick(ports._replace(store=table)).run()

    world.aws.sagemaker.scale_out_s = 0.001
    replicas = world.add(in_flight=40, policy=Hysteresis(4, upscale_delay_s=0, max_step_up=1))
    for _ in range(ticks_before):
        tick()
        world.aws.sleep(60)
    rivals = [tick]
    world.aws.after = lambda operation, _: operation == "describe_endpoint" and rivals and rivals.pop()()
    tick()
    assert [count for _, count in world.orders()] == [3, 4][: ticks_before + 1]
    assert world.last(replicas)["reason"] == "another tick or an operator wrote its state first"
