"""One node of a team that only passes marl's messages on, without a task, a policy or physics.

    python echo_node.py ROLE ROBOT_COUNT FEATURE_COUNT STEP_COUNT

ROLE is `world`, `referee` or a robot's index. The world prints its steps per second.
"""

import sys
import time
from array import array

import rclpy
from marl_msgs.msg import Action, Body, Observation, State
from rclpy.node import Node

WARM_UP_STEP_COUNT = 100
RUN_ID = "20270101-000000-foraging"
QUEUE_DEPTH = 10
RESEND_PERIOD_S = 0.5  # until all nodes have been discovered


class EchoWorld:
    """Publishes the next state as soon as all robots have answered the current one."""

    def __init__(self, node: Node, robot_count: int, step_count: int) -> None:
        self._node = node
        self._robot_count = robot_count
        self._step_count = step_count
        self._publisher = node.create_publisher(State, "state", QUEUE_DEPTH)
        self._state = State(
            run=RUN_ID,
            bodies=[Body(name=f"robot{robot_index}") for robot_index in range(robot_count)],
            choices=[0] * robot_count,
            commands=[0.0] * 2 * robot_count,
        )
        self._answered_robots: set[int] = set()
        self._start_time = 0.0
        for robot_index in range(robot_count):
            self._subscribe_to_actions(robot_index)
        self._resend_timer = node.create_timer(RESEND_PERIOD_S, self._publish_state)

    def _subscribe_to_actions(self, robot_index: int) -> None:
        self._node.create_subscription(
            Action,
            f"r{robot_index}/action",
            lambda action: self._on_action(robot_index, action),
            QUEUE_DEPTH,
        )

    def _publish_state(self) -> None:
        self._publisher.publish(self._state)

    def _on_action(self, robot_index: int, action: Action) -> None:
        if action.step == self._state.step:
            self._answered_robots.add(robot_index)
        if len(self._answered_robots) < self._robot_count:
            return
        self._answered_robots.clear()
        self._state.step += 1
        self._publish_state()
        if self._state.step == WARM_UP_STEP_COUNT:
            self._node.destroy_timer(self._resend_timer)
            self._start_time = time.perf_counter()
        elif self._state.step == WARM_UP_STEP_COUNT + self._step_count:
            print(self._step_count / (time.perf_counter() - self._start_time), flush=True)


def connect_referee(node: Node, robot_count: int, feature_count: int) -> None:
    """Answer each state with one observation for each robot."""
    publishers = [
        node.create_publisher(Observation, f"r{robot_index}/observation", QUEUE_DEPTH)
        for robot_index in range(robot_count)
    ]
    features = array("f", [0.0] * feature_count)

    def on_state(state: State) -> None:
        for publisher in publishers:
            publisher.publish(Observation(run=state.run, step=state.step, features=features))

    node.create_subscription(State, "state", on_state, QUEUE_DEPTH)


def connect_robot(node: Node, robot_index: int) -> None:
    """Answer each observation with an action."""
    publisher = node.create_publisher(Action, f"r{robot_index}/action", QUEUE_DEPTH)

    def on_observation(observation: Observation) -> None:
        publisher.publish(Action(run=observation.run, step=observation.step))

    node.create_subscription(
        Observation, f"r{robot_index}/observation", on_observation, QUEUE_DEPTH
    )


def main(role: str, robot_count: int, feature_count: int, step_count: int) -> None:
    rclpy.init()
    node = rclpy.create_node(f"echo_{role}")
    if role == "world":
        EchoWorld(node, robot_count, step_count)  # the node's callbacks keep it alive
    elif role == "referee":
        connect_referee(node, robot_count, feature_count)
    else:
        connect_robot(node, int(role))
    rclpy.spin(node)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
