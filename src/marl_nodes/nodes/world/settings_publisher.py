"""Keeps a run's stored and published settings equal to those that its nodes use."""

from marl_msgs.msg import SettingChange, Status
from std_msgs.msg import String

from marl_core.loading.loader import load_experiment
from marl_core.storage import effective_settings
from marl_core.storage.manifest import serialize_manifest
from marl_core.storage.run_directory import SETTINGS_FILE, write_run_metadata, write_settings
from marl_nodes.nodes.experiment_node import ExperimentNode
from marl_nodes.ros import qos_profiles, topics

# The settings that a learner may change during a run. `shaping.tau` is the threshold on a robot's
# recent reward, by which its further reward is scaled down.
RUNTIME_SETTINGS = ("shaping.tau",)


class SettingsPublisher:
    """Merges the settings that each learner got as ROS parameters into the world's.

    Attributes:
        change_log: The changes of RUNTIME_SETTINGS so far.
    """

    def __init__(self, node: ExperimentNode) -> None:
        self._node = node
        self._effective_experiment = node.experiment
        self._robot_settings: dict[str, str] = {}  # as JSON, by robot name
        self.change_log = effective_settings.ChangeLog(node.run_directory)
        self._publisher = node.add_publisher(String, topics.EXPERIMENT, qos_profiles.LATCHED)
        node.add_subscription(
            SettingChange, topics.CHANGES, self._on_change, qos_profiles.DURABLE_FAN_IN
        )

    def record_status(self, status: Status) -> None:
        """Keep the settings in a learner's heartbeat."""
        robot_name = status.node.removesuffix("/learner")
        if status.robot_settings and robot_name in self._node.experiment.robot_names:
            self._robot_settings[robot_name] = status.robot_settings

    def publish_settings(self) -> None:
        """Store and publish the settings. Call once, after the learners' first heartbeats."""
        node = self._node
        experiment = effective_settings.apply_robot_settings(node.experiment, self._robot_settings)
        self._effective_experiment = experiment
        stored = load_experiment(str(node.run_directory / SETTINGS_FILE), import_plugins=False)
        if stored.to_dict() != experiment.to_dict() and not node.is_resumed:
            write_settings(experiment, node.run_directory)
            write_run_metadata(node.run_directory, "team", node.status.run, node.get_namespace())
        self._publisher.publish(String(data=serialize_manifest(node.status.run, experiment)))

    def _on_change(self, message: SettingChange) -> None:
        is_from_team = (
            message.run == self._node.status.run
            and message.robot in self._node.experiment.robot_names
        )
        if is_from_team and message.name in RUNTIME_SETTINGS:
            change = effective_settings.SettingChange(
                run=message.run,
                episode=message.episode,
                step=message.step,
                robot=message.robot,
                name=message.name,
                value=message.value,
            )
            self.change_log.add_change(self._effective_experiment, change)
