"""Put bodies at given poses, and apply a task's rules or a world's physics to them."""

import numpy as np

from marl_core.loading.loader import load_experiment
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_core.scene.arena import BODY_STATE_SIZE, POSE_SIZE, Arena, Robot
from marl_core.settings import robot_profile

SINGLE_ENV_MASK = np.ones(1, bool)
BURGER = robot_profile.load_profile("burger")
TWO_ROBOT_ARENA = Arena(
    width=2,
    depth=2,
    robots=(Robot("fast", 0.22, (1, 0, 0), BURGER), Robot("slow", 0.11, (0, 0, 1), BURGER)),
)


class PosedReferee:
    """A referee for one environment, whose poses come from the test instead of a world.

    Attributes:
        referee: The referee, after step 0 of its first episode.
        food: The positions of the task's regions, [regions, 2]. A test may overwrite them.
        poses: The initial poses, [bodies, 3].
        timestep: The latest time step.
    """

    def __init__(self, name, *overrides):
        experiment = load_experiment(name, overrides)
        self.referee = Referee(experiment, np.zeros(1, int))
        self._observation_builder = ObservationBuilder(self.referee.task, experiment.task)
        self._choices = np.zeros((1, len(experiment.robots)), int)
        self.food = self.referee.task.regions[0]
        self.poses = self.referee.reset(SINGLE_ENV_MASK, np.zeros(1, int))[0].copy()
        self.judge(*self.poses)

    def judge(self, *poses):
        """Advance by one step with the bodies at rest at `poses`, and return the time step."""
        bodies = np.zeros((1, len(poses), BODY_STATE_SIZE))
        bodies[0, :, :POSE_SIZE] = poses
        self.timestep = self.referee.step(bodies, self._choices)
        self._observation_builder.build(bodies, self.timestep.features)
        return self.timestep

    def get_features(self, robot_index):
        """Return the robot's latest features by name."""
        values = self.timestep.features[0, robot_index]
        return dict(zip(self.referee.task.features, values, strict=True))


def drive_world(world, poses, commands, step_count):
    """Start at `poses`, apply constant `commands`, and return the true state [bodies, 6]."""
    world.set_poses(SINGLE_ENV_MASK, np.array([poses], float))
    for _ in range(step_count):
        world.step(np.array([commands], float))
    return world.true_state[0].copy()
