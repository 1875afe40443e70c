"""Opponents that play the learners' past policies.

A team that trains only against its latest policy tends to cycle. So the environments of each run
(one seed of the batch) are divided among the slots of a pool. Slot 0 holds the latest snapshot of
the learners, and every other slot holds a snapshot that is drawn uniformly from all so far, by
reservoir sampling.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from marl.training.callbacks import Callback, EndedEpisode
from marl_core.agents.agent import Agent
from marl_core.agents.policy_resolver import find_self_play_counterpart
from marl_core.agents.resolved_policy import ResolvedPolicy
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.specs import TaskSpec
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.checkpoint import get_checkpoint_path, save_checkpoint
from marl_core.utils.state import StateDict, Stateful, StoredState

SNAPSHOTS_PER_RUN = 100
LATEST_SNAPSHOT_SLOT = 0


class OpponentPool(Callback, Stateful):
    """A frozen agent whose parameters are periodically copied from its learning counterparts.

    An opponent's counterpart is the trainable robot of the same role whose past policies it plays.

    Args:
        experiment: The experiment.
        task_spec: The task.
        resolved_policies: The robots of one group whose policy is `self_play`.
        rollout_spec: The seeds, the number of environments and the length of the training.
        agents_by_robot: For every other robot, its agent and its index in that agent.

    Attributes:
        agent: Plays the opponents. It has one run for each slot of each training run.
    """

    def __init__(
        self,
        experiment: ExperimentSettings,
        task_spec: TaskSpec,
        resolved_policies: Sequence[ResolvedPolicy],
        rollout_spec: RolloutSpec,
        agents_by_robot: Mapping[int, tuple[Agent, int]],
    ) -> None:
        # `train.pool` is the requested number of slots. Each needs an equal share of the envs.
        self._slot_count = math.gcd(experiment.train.pool, rollout_spec.env_count)
        slot_seeds = tuple(seed for seed in rollout_spec.seeds for _ in range(self._slot_count))
        slot_spec = RolloutSpec(slot_seeds, rollout_spec.env_count // self._slot_count)
        self.agent = Agent(experiment, task_spec, resolved_policies, slot_spec)
        self._counterparts = [
            agents_by_robot[find_self_play_counterpart(experiment, task_spec, policy.robot_index)]
            for policy in resolved_policies
        ]
        self._generators = [np.random.default_rng(seed) for seed in rollout_spec.seeds]
        self._snapshot_interval = max(rollout_spec.total_steps // SNAPSHOTS_PER_RUN, 1)
        self._iteration_count = 0

    def on_step_end(self, ended_episodes: Sequence[EndedEpisode]) -> None:
        snapshot_index, remainder = divmod(self._iteration_count, self._snapshot_interval)
        self._iteration_count += 1
        if remainder != 0:
            return
        for run_index, generator in enumerate(self._generators):
            # Each slot takes this snapshot with probability 1 / (snapshot_index + 1).
            is_replaced = generator.random(self._slot_count) * (snapshot_index + 1) < 1
            is_replaced[LATEST_SNAPSHOT_SLOT] = True
            for slot_index in np.flatnonzero(is_replaced).tolist():
                self._copy_counterparts(run_index, slot_index)

    def save_checkpoints(self, run_index: int, directory: Path) -> None:
        """Save the counterparts' current parameters. The pool itself does not change."""
        for policy, (counterpart, counterpart_index) in zip(
            self.agent.resolved_policies, self._counterparts, strict=True
        ):
            parameters = counterpart.get_parameters(run_index, counterpart_index)
            path = get_checkpoint_path(directory, policy.metadata.robot)
            save_checkpoint(path, policy.metadata, parameters)

    def state_dict(self) -> StateDict:
        """Return the resume state without `agent`, which the runner stores itself."""
        return {"generators": self._generators, "iteration_count": self._iteration_count}

    def load_state_dict(self, state: StoredState) -> None:
        self._iteration_count = int(state["iteration_count"])
        super().load_state_dict(state)

    def _copy_counterparts(self, run_index: int, slot_index: int) -> None:
        slot_run_index = run_index * self._slot_count + slot_index
        for index_in_group, (counterpart, counterpart_index) in enumerate(self._counterparts):
            parameters = counterpart.get_parameters(run_index, counterpart_index)
            self.agent.set_parameters(slot_run_index, index_in_group, parameters)
