"""The replay buffer's n-step transitions."""

import pytest

from marl_core.errors import MarlError, UserError
from marl_core.learners.deep.replay_buffer import ReplayBuffer
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep

GAMMA = 0.5


def create_spec(env_count=1):
    return PolicySpec((0,), (0,), env_count, observation_size=1, action_count=9)


def create_timestep(env_count=1, **fields):
    timestep = AgentTimeStep.allocate(create_spec(env_count), GAMMA)
    for name, value in fields.items():
        getattr(timestep, name)[:] = value
    return timestep


def sample_distinct_transitions(buffer):
    """Return tuples of (observation, action, return, next observation, discount)."""
    return set(zip(*(array.ravel().tolist() for array in buffer.sample()), strict=True))


@pytest.mark.parametrize("overwritten_count", [0, 37], ids=["new", "wrapped"])
def test_n_step_returns_equal_known_values(overwritten_count):
    buffer = ReplayBuffer(create_spec(), 10, batch_size=400, n_step=2, nominal_discount=GAMMA)
    for _ in range(overwritten_count):
        buffer.add(create_timestep(observations=-1, rewards=99))
    for step, reward in enumerate([0, 1, 2, 4, 0, 8, 16, 0, 0, 0]):
        endings = {"terminated": step == 6, "truncated": step == 3}
        buffer.add(
            create_timestep(observations=step, rewards=reward, executed_actions=step, **endings)
        )
    assert sample_distinct_transitions(buffer) == {
        (0, 1, 2, 2, 0.25),
        (1, 2, 4, 3, 0.25),
        (2, 3, 4, 3, 0.5),  # truncated, so the next value still counts
        (4, 5, 16, 6, 0),
        (5, 6, 16, 6, 0),
        (7, 8, 0, 9, 0.25),
    }


def test_each_environment_stores_only_its_due_steps_with_their_discounts():
    buffer = ReplayBuffer(create_spec(2), 20, batch_size=200, n_step=1, nominal_discount=GAMMA)
    for step in range(5):
        due = [step % 2 == 0, step in (1, 4)]
        fields = {"observations": step, "rewards": step, "executed_actions": [0, 1], "due": due}
        buffer.add(create_timestep(2, discounts=[0.25, 0.125], **fields))
    expected = {(0, 0, 2, 2, 0.25), (2, 0, 4, 4, 0.25), (1, 1, 4, 4, 0.125)}
    assert sample_distinct_transitions(buffer) == expected


def test_buffer_larger_than_memory_is_rejected():
    spec = PolicySpec((0,) * 50, (0,), 1, observation_size=100, action_count=2)
    with pytest.raises(UserError, match=r"GB; lower runs or learner\.buffer_size"):
        ReplayBuffer(spec, 10**9, batch_size=1, n_step=1, nominal_discount=GAMMA)


def test_buffer_without_a_transition_waits_and_then_names_the_cause():
    buffer = ReplayBuffer(create_spec(), 1000, batch_size=4, n_step=1, nominal_discount=GAMMA)
    for _ in range(100):
        buffer.add(create_timestep(truncated=True))
        assert not buffer.is_ready
    buffer.add(create_timestep(truncated=True))
    assert buffer.is_ready
    with pytest.raises(MarlError, match=r"no transition.*ends an episode.*learner\.action_repeat"):
        buffer.sample()
