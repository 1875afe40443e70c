"""Potential-based shaping adds the same amount to every policy's discounted return."""

from types import SimpleNamespace

import numpy as np
import pytest

import marl
from marl_core.agents.message_adapter import MessageAdapter
from marl_core.agents.online_agent import OnlineAgent
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.communication.exchange import Communicator
from marl_core.env.timestep import TimeStep
from marl_core.env.turn_schedule import EVERY_STEP, TurnSchedule
from marl_core.learners.deep.value_based.dqn import Dqn
from marl_core.learners.factory import create_learner
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.loading.loader import load_experiment
from marl_core.referee.referee import Referee
from marl_core.tasks.foraging.task import Foraging
from marl_core.tasks.registry import get_task_spec
from support.agents import create_evaluation_runner, create_node_agent, create_training_runner
from support.experiments import load_foraging

GAMMA = 0.9
ONLY_GUIDANCE = (
    "world=twin",
    "learner.idle_penalty=0",
    "shaping.function=none",
    "shaping.tau_range=null",
)


def build_messages(experiment, potentials, terminated, monkeypatch):
    """Return the referee's messages to robot 0 in an episode with `potentials` and no reward."""

    def judge(task, situation, verdict):
        verdict.potential[:] = potentials[situation.steps[0]]
        verdict.terminated[:] = terminated and situation.steps[0] == len(potentials) - 1

    monkeypatch.setattr(Foraging, "judge", judge)
    referee = Referee(experiment, np.zeros(1, int))
    poses = referee.reset(np.ones(1, bool), np.zeros(1, int))
    bodies = np.pad(poses, ((0, 0), (0, 0), (0, 3)))
    return [convert_to_message(referee.step(bodies, np.zeros((1, 2), int))) for _ in potentials]


def convert_to_message(timestep):
    fields = {
        name: (array[0, 0] if array.ndim > 1 else array[0]).tolist()
        for name, array in timestep._asdict().items()
        if name != "potential"
    }
    fields["features"] = np.array(fields["features"], np.float32)
    return SimpleNamespace(**fields, benched=False, reward_so_far=0.0)


def collect_rewards(experiment, messages):
    adapter, rewards = MessageAdapter(create_node_agent(experiment)), []
    for message in messages:
        adapter.act([message])
        rewards.append(adapter.agent.timestep.rewards.item())
    return rewards


def compute_return(rewards, gamma=GAMMA):
    return sum(gamma**index * reward for index, reward in enumerate(rewards))


@pytest.mark.parametrize(
    ("gamma", "terminated", "expected"),
    [
        (0.5, False, [0, -0.5, -1, -1.5]),
        (0.5, True, [0, -0.5, -1, -4]),
        (1, False, [0, 1, 1, 1]),
    ],
)
def test_guidance_is_discounted_with_the_learners_gamma(monkeypatch, gamma, terminated, expected):
    messages = build_messages(load_foraging(), [2, 3, 4, 5], terminated, monkeypatch)
    experiment = load_foraging(*ONLY_GUIDANCE, f"learner.gamma={gamma}")
    assert collect_rewards(experiment, messages) == expected


@pytest.mark.parametrize(
    ("has_initial_potential", "lost_steps", "expected"),
    [
        (True, [], -7),
        (False, [], -6),  # as in the bags of version 0.1.0
        (True, [2], -5),
        (True, [0, 1, 2], -3),
    ],
)
def test_return_to_a_terminal_state_is_equal_on_every_path(
    monkeypatch, has_initial_potential, lost_steps, expected
):
    experiment, returns = load_foraging(*ONLY_GUIDANCE, f"learner.gamma={GAMMA}"), []
    for path in ([9], [5, 5, 5, 5, 9], [-3, 8, 0]):
        messages = build_messages(experiment, [1, 2, 4, 7, *path], True, monkeypatch)
        if not has_initial_potential:
            messages[0].guidance = 0.0
        received = [message for message in messages if message.step not in lost_steps]
        returns.append(compute_return(collect_rewards(experiment, received)[-len(path) :]))
    assert returns == pytest.approx([expected] * 3)


def test_q_learning_finds_the_unshaped_values_minus_the_potential(monkeypatch):
    """In its one state, whose potential is -50, a robot can wait or finish for a reward of 1."""

    def judge(task, situation, verdict):
        verdict.terminated[:] = (situation.choices[:, 0] == 1) & (situation.steps > 0)
        verdict.reward[:, 0] = verdict.terminated
        verdict.potential[:] = -50

    monkeypatch.setattr(Foraging, "judge", judge)
    monkeypatch.setattr(Foraging, "observe", lambda *arguments: None)
    learner = (
        "learner={algorithm: q, action_repeat: 1, gamma: 0.9, epsilon: 1, schedule: constant, "
        "learning_rate: 1, idle_penalty: 0}"
    )
    experiment = load_experiment("nest", [learner, "robots=1", "task.sectors=0"])
    runner = create_training_runner(experiment, env_count=8, total_steps=100)
    for _ in range(100):
        runner.step()
    table = runner.agents[0].get_parameters(0, 0)["policy"]
    (values,) = table[table.any(1)]
    # The unshaped values are 1 for finishing and 0.9 for the rest. Shaping subtracts the potential.
    assert values - 50 == pytest.approx([0.9, 1, 0.9, 0.9], abs=1e-4)


@pytest.mark.parametrize(("name", "step_count"), [("pursuit", 400), ("soccer", 900)])
def test_nodes_and_the_trainer_get_equal_rewards_across_restarts(name, step_count):
    experiment = load_experiment(name, ["world=twin", "policy=pretrained", "learn=false"])
    runner = create_evaluation_runner(experiment)
    agent = next(agent for agent in runner.agents if agent.robot_indices[0] == 0)
    adapter = MessageAdapter(create_node_agent(experiment))
    restart_count = 0
    for _ in range(step_count):
        runner.step()
        timestep = runner.env.timestep
        adapter.act([convert_to_message(timestep)])
        assert adapter.agent.timestep.rewards.item() == agent.timestep.rewards.item(0)
        restart_count += timestep.restart.item() or timestep.terminated.item()
    assert restart_count


def test_resumed_agent_recovers_the_potential_from_the_replayed_steps(monkeypatch, tmp_path):
    experiment = load_foraging(*ONLY_GUIDANCE, "learner.gamma=0.5")
    messages = build_messages(experiment, [2, 3, 4, 5], False, monkeypatch)
    arguments = (experiment, get_task_spec(experiment), resolve_policies(experiment, "team")[0])
    original, resumed = OnlineAgent(*arguments), OnlineAgent(*arguments)
    for message in messages[:3]:
        original.act(message)
    original.save(tmp_path)
    assert resumed.restore_state(tmp_path)
    for message in messages:
        resumed.act(message)
    assert resumed.agent.timestep.rewards.item() == 0.5 * 5 - 4


@pytest.mark.parametrize(
    ("action_repeat", "turn", "discounts"),
    [(3, EVERY_STEP, [0.125, 0.25]), (1, TurnSchedule(0, 1, 3), [0.5, 0.5])],
    ids=["action_repeat", "turns"],
)
def test_potential_is_discounted_as_the_next_value_is(monkeypatch, action_repeat, turn, discounts):
    """The time limit ends the second transition after 2 of its 3 steps."""
    transitions = []

    def record_transition(learner, timestep):
        if timestep.due.item():
            transitions.append((timestep.rewards.item(), timestep.discounts.item()))

    monkeypatch.setattr(Dqn, "learn", record_transition)
    spec = LearnerSpec((0,), (0,), 1, observation_size=1, action_count=2, total_steps=99)
    learner = create_learner(Dqn.Settings(action_repeat=action_repeat, gamma=0.5), spec, turn)
    timestep = AgentTimeStep.allocate(spec, gamma=0.5)
    for step, potential in enumerate([2, 3, 4, 5, 8, 13]):
        timestep.rewards[:] = 0.5 * potential - timestep.potential if step > 0 else 0
        timestep.step[:] = step
        timestep.potential[:] = potential
        timestep.truncated[:] = step == 5
        learner.policy.act(timestep)
        learner.learn(timestep)
    first, second = discounts
    assert transitions[1:] == [(first * 5 - 2, first), (second * 13 - 5, second)]


@pytest.mark.parametrize("first_step", [0, 1])
def test_shared_episode_is_shaped_with_the_receivers_gamma(first_step):
    experiment = load_experiment("q", ["communication.episodes=true", "learner.gamma=0.5"])
    task_spec = get_task_spec(experiment)
    timestep = TimeStep.allocate(1, task_spec.robot_count, task_spec.observation.size)
    learner, replayed_rewards = create_node_agent(experiment).learner, []

    def record_rewards(model_index, observations, actions, rewards, terminated):
        replayed_rewards.extend(rewards)

    learner.learn_from_episode = record_rewards
    sender = Communicator(experiment, task_spec, 1, (1, 1), None)
    receiver = Communicator(experiment, task_spec, 0, (1, 1), (learner, 0))
    for step, (potential, guidance) in enumerate([(2, 2), (3, 1), (4, 1), (0, -4)]):
        timestep.step[:] = step
        timestep.terminated[:] = step == 3
        timestep.potential[:] = potential
        timestep.guidance[:] = guidance
        timestep.reward[:] = 10 if step == 3 else 0
        if step >= first_step:
            message = sender.create_message(timestep, 1)
    receiver.receive_messages(timestep, 0, [(1, message)])
    assert replayed_rewards[1:] == [-0.5, -1, 10 - 4][first_step:]


@pytest.mark.parametrize("action_repeat", [1, 5])
def test_pettingzoo_env_discounts_once_for_each_of_its_steps(action_repeat):
    learner = {"gamma": GAMMA, "action_repeat": action_repeat, "idle_penalty": 0}
    env, returns = marl.parallel_env("soccer", learner=learner), []
    pretrained_policy = marl.load_policy("soccer", "blue1")
    for select_action in (pretrained_policy, lambda observation: 0):
        observations, guidance = env.reset(seed=0)[0], []
        while env.agents:
            actions = {agent: select_action(observations[agent]) for agent in env.agents}
            observations, rewards, terminated, _, infos = env.step(actions)
            guidance.append(rewards["blue1"] - infos["blue1"]["raw_reward"])
        assert terminated["blue1"]
        returns.append(compute_return(guidance, GAMMA**action_repeat))
    assert returns[0] == pytest.approx(returns[1], abs=1e-5)
    assert abs(returns[0]) > 0.01
