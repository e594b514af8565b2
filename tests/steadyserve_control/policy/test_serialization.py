import json

import pytest

from steadyserve_control.policy import Hysteresis, LatencyGoal
from steadyserve_control.spec import settings as settings_module
from steadyserve_control.spec import stored_policy
from steadyserve_control.spec.built_in_policies import BUILT_IN_POLICIES
from steadyserve_control.spec.stored_policy import is_built_in, policy_from_json, policy_modules, policy_to_json
from tests.support.controller.policies import Forgetful, Plain


def through_json(policy):
    return policy_from_json(json.loads(json.dumps(policy_to_json(policy))))


def test_a_built_in_policy_is_stored_under_its_public_name():
    policy = Hysteresis(target=4, upscale_delay_s=0, max_step_up=2)
    assert policy_to_json(policy)["class"] == "steadyserve_control.policy:Hysteresis"
    assert is_built_in(policy_to_json(policy))
    assert through_json(policy) == policy


def test_a_plain_class_keeps_its_tuples_lists_and_inner_policies():
    policy = Plain(hours=(8, 18), weights={"a": [1, 2.5]}, inner=Hysteresis(target=2))
    assert vars(through_json(policy)) == vars(policy)
    assert policy_modules(policy_to_json(policy)) == {"tests.support.controller.policies", "steadyserve_control.policy"}
    assert not is_built_in(policy_to_json(policy))


def local_policy():
    class Local(Plain):
        pass

    return Local()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Hysteresis, "give an object with a decide"),
        ("hysteresis", "policy is 'hysteresis'"),
        (local_policy(), "at the top level of a module of its own"),
        (Forgetful(4), "'target' of Forgetful cannot be read back"),
        (Plain(weights={1, 2}), "Plain.weights holds {1, 2}"),
        (Plain(weights={1: 2}), "string-keyed"),
        (Plain(weights=float("inf")), "finite numbers"),
    ],
)
def test_what_could_not_be_rebuilt_is_refused(policy, message):
    with pytest.raises(ValueError) as raised:
        policy_to_json(policy)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("nowhere:Policy", {}, "cannot be imported"),
        ("collections:Counter", {}, "not a class with a decide method"),
        ("steadyserve_control.policy:Hysteresis", {"traget": 4}, "no setting 'traget'; choose from target,"),
        ("steadyserve_control.policy:Hysteresis", {}, "missing 1 required"),
        ("steadyserve_control.policy:Hysteresis", {"target": 0}, "target is 0"),
    ],
)
def test_damaged_documents(name, settings, message):
    with pytest.raises(ValueError, match=message):
        policy_from_json({"class": name, "settings": settings})


def test_a_setting_added_after_a_release_is_stored_only_if_it_is_used_and_can_still_be_changed_live(monkeypatch):
    name = "steadyserve_control.policy:Hysteresis"
    monkeypatch.setitem(BUILT_IN_POLICIES, name, BUILT_IN_POLICIES[name]._replace(first_settings=1))
    monkeypatch.setattr(stored_policy, "added_settings", stored_policy.added_settings.__wrapped__)
    monkeypatch.setattr(settings_module, "added_settings", stored_policy.added_settings)
    stored = policy_to_json(Hysteresis(target=4, max_step_up=2))
    assert stored["settings"] == {"target": 4, "max_step_up": 2}
    changed = settings_module.Settings("variant", stored, 1, 9).with_values({"max_step_down": 3})
    assert policy_from_json(changed.policy) == Hysteresis(target=4, max_step_up=2, max_step_down=3)


def test_a_latency_goal_is_stored_as_it_was_released():
    assert policy_to_json(LatencyGoal(0.3))["settings"] == {"seconds": 0.3, "percent": 99, "first_chunk": False}
