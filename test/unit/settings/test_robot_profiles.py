"""Robot profiles, and the settings of the real-time worlds."""

import json
from pathlib import Path

import pytest

from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.settings.robot_profile import Profile, list_shipped_profiles, load_profile
from marl_core.storage.run_directory import create_run_directory
from marl_core.validation import parse_experiment
from marl_nodes.launcher import process_plan
from support.experiments import load_foraging

FIRST_RELEASE_KEY_COUNT = 13  # later keys were appended to `Profile`


def test_the_default_is_a_burger_with_stamped_commands():
    profile = load_foraging().robots[0].profile
    assert profile == load_profile("burger")
    assert profile.stamped
    assert profile.get_topic("cmd_vel", "swift") == "swift/cmd_vel"


def test_a_robot_selects_another_profile_or_modifies_the_experiments():
    swift, steady = load_foraging(
        "profile=waffle",
        "profile.mass=2",
        "robots.swift.profile=Create3",
        "robots.steady.profile.cmd_vel=/base/{name}/go",
    ).robots
    assert swift.profile == load_profile("create3")
    assert (steady.profile.radius, steady.profile.mass) == (0.22, 2)
    assert steady.profile.get_topic("cmd_vel", "steady") == "/base/steady/go"


def test_a_profile_file_is_relative_to_the_experiment_and_its_values_are_stored_in_the_run():
    Path("lab").mkdir()
    template = list_shipped_profiles()["generic"].read_text()
    Path("lab/custom.yaml").write_text(template.replace("max_speed: 0.3", "max_speed: 0.4"))
    Path("lab/team.yaml").write_text(
        "profile: custom.yaml\nrobots: [{name: a}, {name: b, profile: create3}]"
    )
    experiment = load_experiment("lab/team.yaml")
    directory = create_run_directory(experiment, "train")
    Path("lab/custom.yaml").unlink()
    assert load_experiment(str(directory)) == experiment
    assert [robot.effective_max_speed for robot in experiment.robots] == [0.4, 0.306]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("foraging profile=wafle", "did you mean 'waffle'?"),
        ("foraging profile=custom.yaml", "there is no file"),
        ("foraging profile.raduis=0.1", "did you mean 'radius'?"),
        ("foraging profile.cmd_vel=cmd-vel", "not a ROS topic name"),
        ("foraging robots.swift.max_speed=0.3", "its profile allows at most 0.22 m/s"),
        ("foraging world=robots", "physical robots need an explicit policy"),
        ("foraging world=emulated profile.cmd_vel=/cmd_vel", "two robots share this topic"),
        ("foraging world=emulated floor.mocap=/pose", "should contain {name}"),
        ("foraging world=emulated floor.ranges=scan profile=create3", "has no scan"),
        ("foraging world=robots floor.poses=odom", "robots.0.start: odometry needs the initial"),
        ("foraging world=emulated robots.swift.start=[5,0,0]", "outside the arena"),
        ("foraging world=emulated emulator.pose_sources.swift=stedy", "did you mean 'steady'?"),
        ("soccer world=emulated floor.poses=odom", "needs the ball's position"),
    ],
)
def test_an_invalid_hardware_setting_is_named(arguments, expected_message):
    name, *overrides = arguments.split()
    with pytest.raises(UserError) as error:
        load_experiment_for_execution(name, overrides, "team")
    assert expected_message in str(error.value)


@pytest.mark.parametrize("name", ["turtlebot4", "create3", "waffle"])
def test_a_stored_profile_without_the_safety_settings_gets_those_of_its_base(name):
    stored_keys = set(list(Profile.model_fields)[:FIRST_RELEASE_KEY_COUNT])
    stored_profile = load_profile(name).model_dump(mode="json", include=stored_keys)
    assert "reflexes" not in stored_profile
    settings = {"profile": stored_profile, "robots": 2}
    Path("stored.yaml").write_text(json.dumps(settings))
    assert load_experiment("stored.yaml").robots[0].profile == load_profile(name)
    assert parse_experiment(settings).robots[0].profile == load_profile(name)  # as from a bag


@pytest.mark.parametrize(
    ("arguments", "remedy", "expected_message"),
    [
        ("soccer", "floor.walls=false", "floor.walls: soccer on physical robots needs a choice"),
        ("foraging floor.onboard=false", "profile=create3", "swift would drive on after a lost"),
    ],
)
def test_unsafe_settings_for_physical_robots_do_not_start(arguments, remedy, expected_message):
    name, *overrides = [*arguments.split(), "world=robots", "policy=scripted"]
    with pytest.raises(UserError, match=expected_message):
        process_plan.list_dependencies(load_experiment(name, overrides), "")
    safe_experiment = load_experiment(name, [*overrides, remedy])
    assert "rclpy" in process_plan.list_dependencies(safe_experiment, "")
