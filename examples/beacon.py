"""An example task plugin: reach the beacon, which then moves. Try `marl check beacon.yaml`.

| | |
|---|---|
| Actions | Motions, or the behaviours `wait` and `approach` |
| Observations | The beacon's bearing and distance; range sectors |
| Reward | 1 to the nearest robot within `reach` |
| Guidance | Progress towards the beacon |
| Ending | The time limit |
"""

from itertools import cycle
from typing import ClassVar

import numpy as np

from marl import extend as marl
from marl.extend import Array, placing

BEHAVIOURS = ("wait", "approach")
WAIT, APPROACH = range(len(BEHAVIOURS))
BEACON_FEATURES = ("beacon.cos", "beacon.sin", "beacon.distance")
APPROACH_SPEED_MPS = 0.5  # the world limits commands to what the robot can do
TURN_GAIN = 4  # rad/s for each rad of bearing


class BeaconSettings(marl.ArenaSettings):
    reach: float = 0.25
    """A robot reaches the beacon within this distance of its centre, in m."""


class Beacon(marl.Task):
    Settings = BeaconSettings
    roles: ClassVar = {"seekers": "seeker"}
    behaviours: ClassVar = {"seeker": BEHAVIOURS}

    def __init__(self, experiment: marl.Experiment, env_count: int) -> None:
        super().__init__(experiment, env_count)
        self.settings = experiment.task
        robots = marl.robots_of(experiment, cycle(marl.PALETTE))
        size = 2 * self.scale
        beacon = marl.Region(radius=0.06, colour=(1.0, 0.8, 0.0))
        self.arena = marl.Arena(size, size, robots, regions=(beacon,))
        # The beacon's position. Regions are drawn, recorded and restored automatically.
        self.regions = np.zeros((env_count, 1, 2))
        # The range sectors must come last. The range sensor writes them after `observe`.
        self.features = (*BEACON_FEATURES, *marl.sensing.range_names(self.settings.sectors))
        self.box = placing.inner_box(self.arena)
        self.pillars = self.arena.pillars

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        spacing = placing.spacing(self.arena)
        for env_index in np.flatnonzero(env_mask):
            for robot_index in range(poses.shape[1]):
                placing.scatter(
                    rng_states,
                    env_index,
                    self.box,
                    poses,
                    body_index=robot_index,
                    body_count=robot_index,  # avoid the robots that are already placed
                    clearance=spacing,
                    pillars=self.pillars,
                )
            self.move_beacon(env_index, rng_states, poses)

    def move_beacon(self, env_index: int, rng_states: Array, poses: Array) -> None:
        """Put one environment's beacon at a random position that is out of every robot's reach."""
        robot_count = poses.shape[1]
        clearance = 2 * self.settings.reach
        position = placing.free_spot(
            rng_states, env_index, self.box, poses, robot_count, clearance, self.pillars
        )
        self.regions[env_index, 0] = position

    def compute_offsets(self, bodies: Array) -> Array:
        """Return the beacon's position in each robot's frame as complex numbers, [envs, robots]."""
        x = self.regions[..., marl.X] - bodies[..., marl.X]
        y = self.regions[..., marl.Y] - bodies[..., marl.Y]
        return (x + 1j * y) * np.exp(-1j * bodies[..., marl.YAW])

    def judge(self, situation: marl.Situation, verdict: marl.Verdict) -> None:
        distances = abs(self.compute_offsets(situation.bodies))
        for env_index in np.flatnonzero(distances.min(axis=1) < self.settings.reach):
            verdict.reward[env_index, distances[env_index].argmin()] = 1
            self.move_beacon(env_index, situation.streams, situation.poses)
        verdict.potential[:] = -abs(self.compute_offsets(situation.bodies))
        verdict.on_offer[:] = True

    def observe(self, bodies: Array, features: Array) -> None:
        offsets = self.compute_offsets(bodies)
        bearings = np.angle(offsets)
        columns = [np.cos(bearings), np.sin(bearings), abs(offsets)]
        features[..., : len(BEACON_FEATURES)] = np.stack(columns, axis=-1)

    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array
    ) -> Array:
        cos = features[:, BEACON_FEATURES.index("beacon.cos")]
        sin = features[:, BEACON_FEATURES.index("beacon.sin")]
        commands = np.empty((len(features), 2))
        commands[:, 0] = APPROACH_SPEED_MPS * cos.clip(min=0)
        commands[:, 1] = TURN_GAIN * np.arctan2(sin, cos)
        commands[behaviour_indices == WAIT] = 0
        return commands

    def script(self, role: str, features: Array) -> Array:
        return np.full(len(features), APPROACH)


marl.register("beacon", Beacon)
