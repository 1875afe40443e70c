"""Keeps a simulation from running where it could move a real robot. It does not depend on ROS.

A base is a robot's hardware interface, which subscribes to `cmd_vel`. In a real-time simulation,
marl's driver nodes publish on those same topics.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from marl_core.errors import UserError
from marl_core.settings.experiment import ExperimentSettings
from marl_nodes.ros import topics

# A subscriber's node name is discovered shortly after its subscription. Until then, a passive
# subscriber such as a recorder cannot be distinguished from a base.
NODE_NAME_TIMEOUT_S = 3.0


class GraphQueries(Protocol):
    """The methods of `BaseNode` that read the ROS graph."""

    def get_topic_names_and_types(self) -> Sequence[tuple[str, Any]]: ...

    def resolve_topic_name(self, topic: str) -> str: ...

    def count_publishers(self, topic: str) -> int: ...

    def find_base_subscriptions(self, command_topic: str) -> list[Any]: ...


class HardwareInterlock:
    """Looks for real hardware and for other runs on the world's ROS domain."""

    def __init__(
        self,
        graph: GraphQueries,
        experiment: ExperimentSettings,
        body_names: list[str],
        domain_id: int,
    ) -> None:
        self._graph = graph
        self._domain_id = domain_id
        traits = experiment.world_traits
        self._is_simulated = traits.is_simulated
        # With ros_gz, the bridge publishes /clock, and it starts after the checks.
        self._expected_clock_publisher_count = 0 if traits.uses_ros_gz_bridge else 1
        self._command_topics = {
            graph.resolve_topic_name(robot.profile.get_topic("cmd_vel", robot.name))
            for robot in experiment.robots
        }
        self._simulated_sensor_topics = set()
        if traits.is_simulated and traits.is_real_time:
            self._simulated_sensor_topics = {
                *(robot.profile.get_topic("odom", robot.name) for robot in experiment.robots),
                *topics.get_pose_topics(experiment, body_names),
            }
        self._base_detection_time_s: float | None = None

    def check_before_start(self, time_s: float) -> bool:
        """Return whether the run may start. If not, call again later with the current `time_s`.

        Raises:
            UserError: Another run is on the domain, or a base is and this run is simulated.
        """
        base_topics = self._find_base_topics() if self._is_simulated else []
        if not base_topics:
            self._base_detection_time_s = None
        elif self._base_detection_time_s is None:
            self._base_detection_time_s = time_s
        elif time_s - self._base_detection_time_s >= NODE_NAME_TIMEOUT_S:
            raise self._make_conflict_error(f"a robot base listens on {base_topics[0]}")
        if self._graph.count_publishers(topics.CLOCK) > self._expected_clock_publisher_count:
            raise self._make_conflict_error(f"another run publishes {topics.CLOCK}")
        return not base_topics

    def check_while_running(self) -> None:
        """Raise UserError if a topic of a simulated sensor has a second publisher.

        A base that is switched on during the run would obey the driver of the robot of its name.
        """
        for topic in self._simulated_sensor_topics:
            if self._graph.count_publishers(topic) > 1:
                raise UserError(
                    f"real hardware has appeared on {self._graph.resolve_topic_name(topic)}; "
                    "change ROS_DOMAIN_ID"
                )

    def _find_base_topics(self) -> list[str]:
        """Return the velocity command topics that have a subscriber which may be a base."""
        return [
            topic
            for topic, _ in self._graph.get_topic_names_and_types()
            if self._is_command_topic(topic) and self._graph.find_base_subscriptions(topic)
        ]

    def _is_command_topic(self, topic: str) -> bool:
        return topic in self._command_topics or topic.rpartition("/")[2].startswith("cmd_vel")

    def _make_conflict_error(self, conflict: str) -> UserError:
        return UserError(
            f"{conflict} on ROS domain {self._domain_id}; change or unset ROS_DOMAIN_ID"
        )
