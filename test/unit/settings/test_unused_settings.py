"""A setting that a user gives either takes effect, or is reported with the reason."""

import re
import shutil
from pathlib import Path

import pytest

import marl
from marl.sweep import grid
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.unused_overrides import check_overrides
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment, load_experiment_and_unused_settings
from marl_core.storage.run_directory import create_run_directory
from marl_core.utils.paths import list_shipped_experiments
from marl_core.utils.printing import NOTICES_VARIABLE


@pytest.fixture(autouse=True)
def reset_printed_notices(monkeypatch):
    monkeypatch.setenv(NOTICES_VARIABLE, "")


def write_experiment(text, robots="[{name: swift}, {name: steady}]"):
    Path("lab.yaml").write_text(f"{text}\nrobots: {robots}")
    return "lab.yaml"


def list_shaping_functions(experiment):
    return [robot.shaping.function for robot in experiment.robots]


@pytest.mark.parametrize(("key", "value"), [("tau", 2), ("window", 50), ("tau_range", [1, 3])])
def test_a_shaping_parameter_selects_the_negative_step(key, value):
    both = ["negative_step", "negative_step"]
    only_swift = ["negative_step", "none"]
    robots = f"[{{name: swift, shaping: {{{key}: {value}}}}}, {{name: steady}}]"
    assert (
        list_shaping_functions(load_experiment(write_experiment(f"shaping: {{{key}: {value}}}")))
        == both
    )
    assert list_shaping_functions(load_experiment(write_experiment("", robots))) == only_swift
    assert list_shaping_functions(load_experiment("nest", [f"shaping.{key}={value}"])) == both
    assert list_shaping_functions(marl.load("nest", shaping={key: value}).settings) == both
    experiment = load_experiment("nest", [f"robots.swift.shaping.{key}={value}"])
    assert list_shaping_functions(experiment) == only_swift
    assert load_experiment(str(create_run_directory(experiment, "train"))) == experiment
    assert (
        list_shaping_functions(load_experiment("nest", ["shaping.tau_range=null"])) == ["none"] * 2
    )


@pytest.mark.parametrize(
    ("text", "overrides", "expected_notice"),
    [
        ("shaping: {function: none, tau: 1}", [], "line 1: shaping.tau has no effect"),
        ("shaping: {function: none}", [], "robots.swift.shaping.tau has no effect"),
        ("", ["shaping.function=none", "shaping.window=9"], "shaping.window has no effect"),
        ("shaping: {tau: 1}", ["shaping.function=none"], None),
    ],
)
def test_an_explicit_function_none_takes_precedence(capsys, text, overrides, expected_notice):
    path = write_experiment(text, "[{name: swift, shaping: {tau: 2}}, {name: steady}]")
    experiment = load_experiment(path, overrides)
    assert list_shaping_functions(experiment) == ["none"] * 2
    notices = capsys.readouterr().err
    if expected_notice:
        assert expected_notice in notices
    else:
        assert not notices
    directory = create_run_directory(experiment, "train")
    assert load_experiment_and_unused_settings(str(directory)) == (experiment, [])


def test_tau_on_a_stored_none_is_rejected_until_the_function_is_given():
    directory = str(create_run_directory(load_experiment("nest"), "train"))
    for key_prefix in ("", "robots.swift."):
        with pytest.raises(
            UserError, match=f"is none .* set {key_prefix}shaping.function=negative"
        ):
            load_experiment(directory, [f"{key_prefix}shaping.tau=2"])
    experiment = load_experiment(directory, ["shaping.tau=2", "shaping.function=step"])
    assert list_shaping_functions(experiment) == ["step"] * 2


def test_tau_for_a_script_gets_a_notice(capsys):
    load_experiment("foraging", ["policy=scripted", "shaping.tau=1"])
    assert "shaping.tau has no effect on the policy `scripted`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "reason", "remedy"),
    [
        ("cliff learner.decay=0.9", "is geometric; it is harmonic", "learner.schedule=geometric"),
        ("cliff learner.power=1", "is visits", "learner.schedule=visits"),
        ("q learner.half_life=10000", "is harmonic", "learner.schedule=harmonic"),
        ("cliff learner.temperature_decay=0.9", "is boltzmann", "learner.exploration=boltzmann"),
        ("climbing learner.epsilon=0.3", "it is boltzmann", "learner.exploration=glie"),
        ("cliff learner.until=[reward]", "learner.action_repeat is above 1", None),
        ("cliff learner.idle_penalty=1", "no physics", None),
        ("lazy_q learner.learning_rate=0.5", "on lazy_q", "learner.algorithm=q"),
        ("continuous_q learner.exploration=glie", "continuous actions", "learner.algorithm=q"),
        (
            "chicken learner.fuzzy_tolerance=1 learner.objective=egalitarian",
            "fuzzy_tolerance",
            None,
        ),
        ("fixed_opponent robots.column.learner.step_half_life=9", "step is 0", None),
        ("ippo learner.action_std=0.1", "is continuous", "learner.actions=continuous"),
        (
            "pursuit learner.entropy_coefficient=0.1",
            "it is continuous",
            "learner.actions=behaviours",
        ),
        ("nest learner.team_weight=0.5", "team_reward", "learner.team_reward=true"),
        ("q learner.features.tilings=4", "is tiles; it is bins", "learner.features.kind=tiles"),
        ("sarsa_lambda learner.features.samples=9", "is vq", "learner.features.kind=vq"),
        ("q communication.every=5", "it is none", "communication.policies=average"),
        ("q communication.impressibility=0.1", "is experts", "communication.policies=experts"),
        ("duel communication.episodes=true", "more than one robot", "robots=4"),
        ("climbing task.penalty=-5", "is penalty", "task.game=penalty"),
        ("climbing task.scatter=1", "one state", None),
        ("observation task.captors=2", "task.observe", "task.observe=false"),
        ("gathering task.episode_steps=9 task.rounds=5", "episode_steps", None),
        ("mixed learner.algorithm=mappo", "no robot inherits it", "robots=2"),
        ("unequal_pursuit teams.prey.policy=random", "set robots.prey.policy", "robots=4"),
        ("pursuit teams.hunters.policy=idle policy=random", "has its own", "teams={}"),
    ],
)
def test_a_disabled_setting_is_rejected_with_its_cause(arguments, reason, remedy):
    name, *overrides = arguments.split()
    key = overrides[-1].partition("=")[0]
    with pytest.raises(UserError, match=f"{key} has no effect .*{re.escape(reason)}"):
        load_experiment(name, overrides)
    if remedy:
        assert load_experiment_and_unused_settings(name, [*overrides, remedy]).unused_settings == []


def test_a_file_opens_with_a_notice_of_what_no_override_enables_or_disables(capsys):
    path = write_experiment("learner: {algorithm: q, temperature: 3, decay: 0.9999954}")
    assert load_experiment(path).learner.temperature == 3
    assert "lab.yaml, line 1: learner.temperature has no effect" in capsys.readouterr().err
    assert load_experiment(path, ["learner.exploration=boltzmann"]).learner.temperature == 3
    assert load_experiment("climbing", ["learner.exploration=glie"]).learner.exploration == "glie"
    assert load_experiment("grid_soccer", ["learner.algorithm=q"]).learner.schedule == "constant"


def test_a_stored_run_and_a_copy_of_its_file_load_with_unused_settings(capsys):
    experiment = load_experiment_and_unused_settings("cliff", ["learner.decay=0.5"]).experiment
    directory = create_run_directory(experiment, "train")
    assert (load_experiment(str(directory)), capsys.readouterr().err) == (experiment, "")
    assert load_experiment(shutil.copy(directory / "experiment.yaml", "copy.yaml")) == experiment
    assert "learner.decay has no effect" in capsys.readouterr().err


def test_shipped_experiments_have_no_unused_setting():
    for name in list_shipped_experiments():
        assert load_experiment_and_unused_settings(name).unused_settings == [], name


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("eval foraging train.eval_episodes=5", "it is for `marl train`"),
        ("team foraging from_bag=seen", "it is for `marl train`"),
        ("eval foraging record=true", "it is for `marl team`"),
        ("team foraging record=false split_mb=1", "record is false"),
        ("team foraging emulator.delay=0.1", "on world=gazebo"),
        ("team foraging world=twin emulator.walls=false", "on world=twin"),
        ("eval foraging floor.margin=0.1", "on world=gazebo"),
        ("team foraging robots.swift.start=[0,0,0]", "on world=gazebo"),
        ("team foraging world=emulated floor.drift=0.1", "unless floor.poses=odom"),
        ("team foraging world=emulated real_time_factor=5", "real time"),
        ("eval grid_soccer policy=random task.scatter=0.5", "no robot is learning"),
        ("train soccer train.pool=4", "self_play"),
        ("train cliff device=cuda", "no deep learner"),
    ],
)
def test_an_override_for_another_command_or_world_gets_a_notice(capsys, arguments, reason):
    command, name, *overrides = arguments.split()
    experiment = (
        load_experiment(name, overrides)
        if command == "train"
        else load_experiment_for_execution(name, overrides, command)
    )
    check_overrides(experiment, overrides, command)
    key = overrides[-1].partition("=")[0]
    assert re.search(f"{key} has no effect .*{re.escape(reason)}", capsys.readouterr().err)


def test_a_sweep_needs_only_one_variant_that_uses_a_setting():
    sweep = grid.build_grid("nest", [], ["shaping.tau=1,2"], 1)
    assert [list_shaping_functions(variant.experiment) for variant in sweep.variants] == [
        ["negative_step"] * 2
    ] * 2
    schedules = ["learner.schedule=constant,geometric"]
    assert len(grid.build_grid("cliff", ["learner.decay=0.9"], schedules, 1).variants) == 2
    for overrides, varied in [
        (["shaping.function=none"], "shaping.tau=1,2"),
        ([], "emulator.delay=0,0.1"),
        ([], "learner.team_weight=0.5,2"),
    ]:
        with pytest.raises(UserError, match=f"--vary {varied.partition('=')[0]} has no effect"):
            grid.build_grid("nest", overrides, [varied], 1)
