"""Upgrade the version 1 state of agents, deep learners, wrappers and communicators.

Version 1 stored everything that acts or learns below `learner`, and a wrapped learner below
`learner.inner`. Version 2 stores `policy` and `learner` side by side.

An *agent* acts and learns for a group of robots, and a *communicator* exchanges data with one
robot's teammates. Each rule maps a pattern of a version 1 key to its version 2 name. A *gap* is a
break in the observation stream, which no transition spans.
"""

import numpy as np

from marl_core.storage.migrations.key_rules import KeyRule, rename_keys
from marl_core.storage.tensor_file import Arrays

ONLINE_AGENT_RULES: list[KeyRule] = [
    (r"^follower\.ended", "adapter.has_episode_ended"),
    (r"^follower\.rewards", "adapter.episode_returns"),
    (r"^follower", "adapter"),
    (r"^journal", "action_log"),
    (r"^sharer", "communicator"),
]
INTERFACE_RULES: list[KeyRule] = [
    (r"^window\.pending", "interface.reward_window.turn_rewards"),
    (r"^window", "interface.reward_window"),
    (r"^stalls\.told", "interface.idle_monitor.reported_steps"),
    (r"^stalls\.hungry", "interface.idle_monitor.penalized_steps"),
    (r"^stalls", "interface.idle_monitor"),
    (r"^keys", "interface.rng_keys"),
]
TURN_BASED_RULES: list[KeyRule] = [
    (r"^learner\.reward", "policy.turn.reward_sums"),
    (r"^learner\.applied", "policy.turn.executed_actions"),
]
DEEP_LEARNER_RULES: list[KeyRule] = [
    (r"^learner\.networks\.actor", "policy.actor"),
    (r"^learner\.noise", "policy.action_std"),
    (r"^learner\.steps", "learner.schedule.period_count"),
    (r"^learner\.loaded", "learner.schedule.is_pretrained"),
    (r"^learner\.descent\.moments\.means", "learner.optimizer.first_moments"),
    (r"^learner\.descent\.moments\.squares", "learner.optimizer.second_moments"),
    (r"^learner\.descent\.moments\.counts", "learner.optimizer.step_counts"),
    # Q-learning
    (r"^learner\.target", "learner.target_networks"),
    (r"^learner\.updates", "learner.update_count"),
    (r"^learner\.replay\.steps", "learner.buffer.period_count"),
    (r"^learner\.replay\.streams", "learner.buffer.rng_states"),
    (r"^learner\.replay\.filled\.features", "learner.buffer.observations"),
    (r"^learner\.replay\.filled\.applied", "learner.buffer.actions"),
    (r"^learner\.replay\.filled\.reward", "learner.buffer.rewards"),
    (r"^learner\.replay\.filled\.ending", "learner.buffer.endings"),
    # PPO
    (r"^learner\.features", "learner.buffer.observations"),
    (r"^learner\.log_p", "learner.buffer.log_probs"),
    (r"^learner\.last", "learner.buffer.is_last"),
    (r"^learner\.(actions|rewards|terminated)", r"learner.buffer.\1"),
]
TRUNCATED_ENDING = 1  # in a replay buffer's `endings`: the episode was truncated at that row
TRACKER_ACCUMULATOR_COUNT = 3  # the duration, discount and shaping reward sum of a transition
# The version 2 names of the parts of the version 1 arrays `window.memory` and `record.sums`.
# The first has a robot's recent reward sum, the factor that it puts on the reward, and the
# threshold tau. The second has the reward statistics by which teammates rate a robot's expertness.
WINDOW_MEMORY_COLUMNS = ("totals", "factors", "sampled_taus")
EXPERTNESS_ROWS = ("gains", "losses", "step_counts", "episode_counts", "previous_net_rewards")


def upgrade_state(arrays: Arrays) -> Arrays:
    """Upgrade every agent and communicator in a node's or a trainer's state."""
    arrays = rename_keys(arrays, ONLINE_AGENT_RULES)
    # A marker is a version 1 key that every such object has, so its prefix locates the object.
    for marker_key, upgrade in (
        ("stalls.hungry", _upgrade_agent),
        ("record.sums", _upgrade_communicator),
    ):
        prefixes = [key.removesuffix(marker_key) for key in arrays if key.endswith(marker_key)]
        for prefix in prefixes:
            keys = [key for key in arrays if key.startswith(prefix)]
            upgraded = upgrade({key.removeprefix(prefix): arrays.pop(key) for key in keys})
            arrays |= {prefix + key: array for key, array in upgraded.items()}
    return arrays


def _upgrade_agent(arrays: Arrays) -> Arrays:
    """Upgrade one agent's state, whose keys are relative to that agent."""
    memory = arrays.pop("window.memory")
    for column, name in enumerate(WINDOW_MEMORY_COLUMNS):
        arrays[f"window.{name}"] = memory[..., column]
    arrays = rename_keys(arrays, INTERFACE_RULES)

    steps_in_period = arrays.get("learner.age", np.array(0))
    if "learner.age" in arrays:
        arrays = _upgrade_action_repeat(arrays)
    elif "learner.applied" in arrays:
        arrays = rename_keys(arrays, TURN_BASED_RULES)
    arrays = rename_keys(arrays, [(r"^learner\.inner", "learner")])
    if "learner.networks.actor.0" in arrays:
        arrays = _upgrade_deep_learner(arrays)
        arrays["learner.schedule.steps_in_period"] = steps_in_period
    return arrays


def _upgrade_action_repeat(arrays: Arrays) -> Arrays:
    """Replace the wrapper's state by that of a `SemiMarkovTracker`.

    Both turn the steps for which an action is repeated into one transition.

    In version 1, a learner's environments all decided on one clock, whatever their episodes' steps.
    Their unfinished transitions do not match the tracker's, so the learner resumes after a gap.
    """
    has_gap = arrays["learner.lost"]
    if "learner.inner.replay.steps" in arrays:
        endings = arrays["learner.inner.replay.filled.ending"].copy()
        if len(endings):
            newest_index = (arrays["learner.inner.replay.steps"] - 1) % len(endings)
            endings[newest_index] = np.maximum(endings[newest_index], TRUNCATED_ENDING)
        arrays["learner.inner.replay.filled.ending"] = endings
        has_gap = np.array(True)
    elif "learner.inner.slot" in arrays:  # PPO; `slot` is the next row of its rollout buffer
        is_last = arrays["learner.inner.last"].copy()
        is_last[:, :, arrays["learner.inner.slot"] - 1] = True
        arrays["learner.inner.last"] = is_last
        has_gap = np.array(True)

    run_count, robot_count, env_count = arrays["learner.reward"].shape
    tracker_shape = (run_count * robot_count, env_count)
    accumulator_shape = (TRACKER_ACCUMULATOR_COUNT, *tracker_shape)
    upgraded = {
        key: array
        for key, array in arrays.items()
        if key.startswith("learner.inner.") or not key.startswith("learner.")
    }
    return upgraded | {
        "policy.action_repeat.actions": arrays["learner.choices"],
        "policy.action_repeat.tracker.has_gap": has_gap,
        "policy.action_repeat.tracker.due": np.ones(tracker_shape, np.int8),  # all select an action
        "policy.action_repeat.tracker.accumulators": np.zeros(accumulator_shape),
        "policy.action_repeat.tracker.rewards": np.zeros_like(arrays["learner.reward"]),
        "policy.action_repeat.tracker.joint_rewards": np.zeros((run_count, env_count, 0)),
    }


def _upgrade_deep_learner(arrays: Arrays) -> Arrays:
    """Rename the keys, and give each environment the row count that all of them shared."""
    row_count = arrays.get("learner.replay.steps", arrays.pop("learner.slot", None))
    arrays = rename_keys(arrays, DEEP_LEARNER_RULES)
    if row_count is not None:
        env_shape = arrays["interface.idle_monitor.stalled"].shape
        arrays["learner.buffer.row_counts"] = np.full(env_shape, row_count, np.int64)
    return arrays


def _upgrade_communicator(arrays: Arrays) -> Arrays:
    first_steps, next_steps = arrays["span"]
    upgraded = {
        "step_count": arrays["ticks"],
        "recorder.rows": arrays["diary"],
        "recorder.first_steps": first_steps,
        "recorder.next_steps": next_steps,
    }
    for name, sums in zip(EXPERTNESS_ROWS, arrays["record.sums"], strict=True):
        upgraded[f"expertness.{name}"] = sums
    return upgraded
