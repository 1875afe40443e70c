"""A run's id and settings as JSON on a topic, so that every bag of the run contains them.

Anyone on the ROS domain can read the topic, and bags are shared. So the manifest contains no
robot's `address` (its SSH destination), and only the base name of each path.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from marl_core import validation, version
from marl_core.settings.base import normalize_enum_value
from marl_core.settings.experiment import NAMED_POLICIES, ExperimentSettings
from marl_core.storage.task_description import serialize_task
from marl_core.tasks.registry import get_task_spec
from marl_core.utils import plugins
from marl_core.utils.files import check_version, parse_json_object, translate_parse_errors

TOPIC = "marl/experiment"
VERSION = 1  # of this JSON, and of marl_msgs as bags contain them
DESCRIPTION = "a bag of a marl run"  # for `translate_parse_errors`
# This tells apart two paths with one base name, and is too short to confirm a guessed path.
POLICY_DIGEST_LENGTH = 4


class Manifest(NamedTuple):
    """A parsed manifest. All but `parse_experiment` works without the run's task or plugins.

    Attributes:
        run: The run's id.
        settings: The experiment's settings as they were stored, unvalidated.
        task_name: The value of `task.name`.
        world: The value of `world`: what moved the robots, such as `gazebo`.
        robot_names: In the experiment's order.
        task_data: The arena and the observation names of a plugin's task, for `describe_task`. It
            is None for a built-in task.
        plugin_hashes: The SHA-256 of each plugin, by its base name.
        policy_digest: A digest of the full paths of the robots' policies.
    """

    run: str
    settings: dict[str, Any]
    task_name: str
    world: str
    robot_names: list[str]
    task_data: Any
    plugin_hashes: dict[str, str]
    policy_digest: str

    def parse_experiment(self, source: str) -> ExperimentSettings:
        """Validate the settings, without importing their `plugins`. `source` names the bag."""
        with translate_parse_errors(source, DESCRIPTION):
            return validation.parse_experiment(self.settings, import_plugins=False)


class _NamedSection(BaseModel):
    name: str


class _StoredSettings(BaseModel):
    task: _NamedSection
    world: str
    robots: list[_NamedSection]


class _StoredManifest(BaseModel):
    """The keys that `parse_manifest` reads. Release 0.1.0 wrote none of the optional ones."""

    run: str
    experiment: _StoredSettings
    task: Any = None
    plugins: dict[str, str] = {}
    policy_digest: str = ""


def serialize_manifest(run_id: str, experiment: ExperimentSettings) -> str:
    """Return the text to publish on `TOPIC`."""
    plugin_hashes = plugins.get_hashes(experiment.plugins)
    policies = json.dumps([experiment.get_policy(robot) for robot in experiment.robots])
    manifest = {
        "version": VERSION,
        "marl_version": version.VERSION,
        "run": run_id,
        "experiment": _redact_settings(experiment),
        "task": serialize_task(get_task_spec(experiment)),
        "plugins": {Path(plugin).name: digest for plugin, digest in plugin_hashes.items()},
        "policy_digest": hashlib.sha256(policies.encode()).hexdigest()[:POLICY_DIGEST_LENGTH],
    }
    return json.dumps(manifest)


def parse_manifest(text: str, source: str) -> Manifest:
    """Parse a message of `TOPIC`. `source` names the bag in error messages."""
    with translate_parse_errors(source, DESCRIPTION):
        data = parse_json_object(text)
        check_version(source, data.get("version"), VERSION)
        stored = _StoredManifest.model_validate(data)
    return Manifest(
        run=stored.run,
        settings=data["experiment"],
        task_name=stored.experiment.task.name,
        world=stored.experiment.world,
        robot_names=[robot.name for robot in stored.experiment.robots],
        task_data=stored.task,
        plugin_hashes=stored.plugins,
        policy_digest=stored.policy_digest,
    )


def _redact_settings(experiment: ExperimentSettings) -> dict[str, Any]:
    data = experiment.to_dict()
    data["plugins"] = [Path(plugin).name for plugin in experiment.plugins]
    if experiment.from_bag:
        data["from_bag"] = _get_base_name(experiment.from_bag)
    for section in (data, *data["teams"].values(), *data["robots"]):
        section.pop("address", None)
        if section["policy"] and section["policy"] not in NAMED_POLICIES:
            section["policy"] = _get_base_name(section["policy"])
    return data


def _get_base_name(path: str) -> str:
    """Return the last component of `path`, prefixed with `./` if it is ambiguous.

    A run that is named `random` must not be read as that built-in policy.
    """
    name = Path(path).name
    return f"./{name}" if normalize_enum_value(name) in ("", *NAMED_POLICIES) else name
