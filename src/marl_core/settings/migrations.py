"""Upgrade settings from format 1 (release 0.1.0) to format 2, which renamed and removed keys.

Readers upgrade the data in memory. Stored files are never rewritten, because `run.json` holds a
digest of their keys. Malformed data is skipped here, and reported by validation.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from marl_core.settings.base import normalize_enum_value
from marl_core.settings.errors import Key, SettingsError, format_key
from marl_core.settings.yaml_source import SettingsDocument
from marl_core.utils.printing import print_once

SETTINGS_VERSION = 2
# A file that has all of these keys was written by marl, and lists every setting.
STORED_KEYS = frozenset(
    {"version", "task", "world", "seed", "episodes", "runs", "learn", "start_timeout"}
    | {"train", "learner", "shaping", "profile", "floor", "emulator", "teams", "robots"}
)

# The built-in algorithms of format 1. Any other name is a plugin's, or is newer than format 1.
_DEFAULT_ALGORITHM = "dqn"
_DQN = frozenset({"dqn", "hysteretic_dqn", "vdn", "qmix", "minimax_dqn"})
_PPO = frozenset({"ippo", "mappo"})
_PLANNERS = frozenset({"fictitious_play", "coordination_vi"})
_TABULAR = _PLANNERS | (
    {"q", "sarsa", "minimax_q", "nash_q", "friend_q", "foe_q", "team_q", "correlated_q", "jal"}
    | {"exorl", "phc", "wolf_phc", "distributed_q", "hysteretic_q", "bayesian", "classifier"}
    | {"sarsa_lambda", "rq", "vqql", "modular_q", "lazy_q", "behaviour_q", "continuous_q"}
    | {"fuzzy_q", "fuzzy_actor_critic", "modular_fuzzy_q", "minimax_fuzzy_q"}
)
_BUILT_IN = _DQN | _PPO | _TABULAR
MAX_VERSION_DIGITS = 9  # `int` raises ValueError for a very long string


class RenamedKey(NamedTuple):
    """A key of the section `learner` that format 2 renamed."""

    old_name: str
    new_name: str
    algorithms: Collection[str] | None  # None for all algorithms, those of plugins included


class RemovedKey(NamedTuple):
    """A key of the section `learner` that had no effect on some algorithms."""

    name: str  # in format 2
    removed_from: Collection[str]
    declared_by: Collection[str]  # all algorithms that had it, with this meaning


RENAMED_SECTIONS = {"sharing": "communication"}
RENAMED_KEYS = (
    RenamedKey("hold", "action_repeat", None),
    RenamedKey("impatience", "idle_penalty", None),
    RenamedKey("rate", "learning_rate", _BUILT_IN),
    RenamedKey("gap", "advantage_learning_alpha", _BUILT_IN),
    RenamedKey("replay", "buffer_size", _BUILT_IN),
    RenamedKey("batch", "batch_size", _BUILT_IN),
    RenamedKey("explore", "exploration_fraction", _BUILT_IN),
    RenamedKey("rollout", "rollout_length", _BUILT_IN),
    RenamedKey("entropy", "entropy_coefficient", _BUILT_IN),
    RenamedKey("clip", "clip_range", _BUILT_IN),
    RenamedKey("pace", "actor_rate_ratio", _BUILT_IN),
    RenamedKey("cooling", "temperature_decay", _BUILT_IN),
    RenamedKey("losing", "losing_step_ratio", _BUILT_IN),
    RenamedKey("vagueness", "fuzzy_tolerance", _BUILT_IN),
    RenamedKey("noise", "action_std", _PPO),
    RenamedKey("trace", "gae_lambda", _PPO),
    RenamedKey("trace", "trace_decay", {"sarsa_lambda", "continuous_q"}),
    RenamedKey("caution", "cql_weight", _DQN),
    RenamedKey("caution", "exorl_sigma", {"exorl"}),
    RenamedKey("spread", "action_std", {"fuzzy_actor_critic"}),
    RenamedKey("spread", "prior_std", {"bayesian"}),
)
REMOVED_KEYS = (
    RemovedKey("advantage_learning_alpha", {"minimax_dqn"}, _DQN),
    RemovedKey("cql_weight", {"minimax_dqn"}, _DQN),
    RemovedKey("shared", {"minimax_dqn"}, _DQN | _PPO),
    RemovedKey("learning_rate", _PLANNERS, _TABULAR),
    RemovedKey("schedule", _PLANNERS, _TABULAR),
    RemovedKey("power", _PLANNERS, _TABULAR),
    RemovedKey("decay", _PLANNERS, _TABULAR),
    RemovedKey("half_life", _PLANNERS, _TABULAR),
    RemovedKey("initial", _PLANNERS, _TABULAR),
)
# The old keys that became several new ones, depending on the algorithm.
_SPLIT_KEYS = ("trace", "caution", "spread")


class _LearnerSection(NamedTuple):
    key: Key
    values: dict[str, Any]
    algorithm: str  # the section's, or else the one that it inherits


def is_stored_settings(data: dict[str, Any]) -> bool:
    """Return whether `data` lists every setting, as a run's file or a copy of it does."""
    return data.keys() >= STORED_KEYS


def upgrade_settings(data: dict[str, Any]) -> None:
    """As `upgrade_document`, for data that has no file positions."""
    upgrade_document(SettingsDocument(data))


def upgrade_document(document: SettingsDocument) -> None:
    """Upgrade an experiment's settings in place. Each renamed key keeps its position.

    Data of format 1, or with no `version`, may use the old or the new name of each key.

    Raises:
        SettingsError: If a key is given under both names, if data of the current format has an
            old name, or if the format is newer than this release.
    """
    data = document.data
    version = str(data.get("version", 1))
    if (
        version.isdecimal()
        and len(version) <= MAX_VERSION_DIGITS
        and int(version) > SETTINGS_VERSION
    ):
        raise SettingsError(("version",), f"is format {version}; upgrade marl to read it")
    if version != "1":
        _reject_old_names(data)
        return
    if is_stored_settings(data):
        _restore_split_keys(data)
    data["version"] = SETTINGS_VERSION
    for old_name, new_name in RENAMED_SECTIONS.items():
        if old_name in data:
            _rename_key(document, data, (old_name,), new_name)
    for learner in _list_learner_sections(data):
        for old_name, new_name in _find_old_names(learner).items():
            _rename_key(document, learner.values, (*learner.key, old_name), new_name)
    _drop_removed_keys(document)


def upgrade_overridden_keys(document: SettingsDocument, overrides: Collection[str]) -> None:
    """Rename the old keys that overrides put into an upgraded `document`.

    Call this after all overrides are applied, because a key's new name depends on the algorithm.
    An override replaces the file's value under either name.

    Args:
        document: The settings, with the overrides applied.
        overrides: The overrides as text, which is how `document` records their positions.
    """
    if str(document.data.get("version")) == "1":
        document.data["version"] = SETTINGS_VERSION
    for learner in _list_learner_sections(document.data):
        for old_name, new_name in _find_old_names(learner).items():
            old_key, new_key = (*learner.key, old_name), (*learner.key, new_name)
            is_old_overridden = document.get_position(old_key) in overrides
            is_new_overridden = document.get_position(new_key) in overrides
            if is_old_overridden and not is_new_overridden:
                learner.values.pop(new_name, None)
            if is_new_overridden and not is_old_overridden and new_name in learner.values:
                del learner.values[old_name]
            else:
                _rename_key(document, learner.values, old_key, new_name)


def upgrade_learner_settings(learner: dict[str, Any]) -> dict[str, Any]:
    """Return an upgraded copy of one `learner` section, such as a checkpoint's."""
    upgraded = dict(learner)
    upgrade_settings({"learner": upgraded})
    return upgraded


def upgrade_learner_key(name: str, algorithm: str) -> str:
    """Return the format 2 name of the key `learner.<name>` of `algorithm`."""
    for old_name, new_name, algorithms in RENAMED_KEYS:
        if name == old_name and (algorithms is None or algorithm in algorithms):
            return new_name
    return name


def upgrade_section_name(dotted_key: str) -> str:
    """Return a key such as `sharing.every` with the format 2 name of its section."""
    section, separator, remainder = dotted_key.partition(".")
    return RENAMED_SECTIONS.get(section, section) + separator + remainder


def make_conflict_error(old_key: Key, new_key: Key) -> SettingsError:
    """Return the error for a setting that one source gives under both of its names."""
    problem = f"is the old name of {format_key(new_key)}, which is also set; remove one of them"
    return SettingsError(old_key, problem)


def _list_learner_sections(data: dict[str, Any]) -> Iterator[_LearnerSection]:
    """Yield the experiment's section `learner`, if it has one, and then those of its robots."""
    common_algorithm = _DEFAULT_ALGORITHM
    if isinstance(data.get("learner"), dict):
        common_algorithm = _get_algorithm(data["learner"], _DEFAULT_ALGORITHM)
        yield _LearnerSection(("learner",), data["learner"], common_algorithm)
    if not isinstance(data.get("robots"), list):
        return
    for robot_index, robot in enumerate(data["robots"]):
        if isinstance(robot, dict) and isinstance(robot.get("learner"), dict):
            algorithm = _get_algorithm(robot["learner"], common_algorithm)
            yield _LearnerSection(("robots", robot_index, "learner"), robot["learner"], algorithm)


def _get_algorithm(learner: dict[str, Any], default: str) -> str:
    return str(normalize_enum_value(learner.get("algorithm", default)))


def _find_old_names(learner: _LearnerSection) -> dict[str, str]:
    """Return the new name of each old key in a section."""
    names = {name: upgrade_learner_key(name, learner.algorithm) for name in learner.values}
    return {old_name: new_name for old_name, new_name in names.items() if old_name != new_name}


def _reject_old_names(data: dict[str, Any]) -> None:
    problem = "was renamed to {} in settings format 2"
    for old_name, new_name in RENAMED_SECTIONS.items():
        if old_name in data:
            raise SettingsError((old_name,), problem.format(new_name))
    for learner in _list_learner_sections(data):
        renamed_keys = list(_find_old_names(learner).items())
        if renamed_keys:
            old_name, new_name = renamed_keys[0]
            raise SettingsError((*learner.key, old_name), problem.format(new_name))


def _rename_key(
    document: SettingsDocument, section: dict[str, Any], old_key: Key, new_name: str
) -> None:
    """Rename the entry of `section` that `document` has at `old_key`."""
    new_key = (*old_key[:-1], new_name)
    if new_name in section:
        raise make_conflict_error(old_key, new_key)
    section[new_name] = section.pop(str(old_key[-1]))
    document.move_positions(old_key, new_key)


def _restore_split_keys(data: dict[str, Any]) -> None:
    """Give a stored robot the value of a split key that it had inherited under the old name.

    Release 0.1.0 omitted a robot's value if it equalled the experiment's, even where the key had
    another meaning in the robot's algorithm.
    """
    if not isinstance(data["learner"], dict):
        return
    common, *robot_learners = _list_learner_sections(data)
    for name in common.values.keys() & _SPLIT_KEYS:
        common_name = upgrade_learner_key(name, common.algorithm)
        for learner in robot_learners:
            if upgrade_learner_key(name, learner.algorithm) not in (name, common_name):
                learner.values.setdefault(name, common.values[name])


def _drop_removed_keys(document: SettingsDocument) -> None:
    """Delete each of `REMOVED_KEYS` from the learner sections whose algorithm dropped it.

    A robot whose algorithm still has the key keeps the value that it inherited.
    """
    is_users_file = bool(document.positions) and not is_stored_settings(document.data)
    learners = list(_list_learner_sections(document.data))
    for name, removed_from, declared_by in REMOVED_KEYS:
        inherited: dict[str, Any] = {}
        for learner in learners:
            if learner.algorithm in removed_from and name in learner.values:
                value = learner.values.pop(name)
                if learner.key == ("learner",):
                    inherited[name] = value
                if is_users_file:
                    key = (*learner.key, name)
                    print_once(
                        f"{document.get_position(key)}: {format_key(key)} has no effect on "
                        f"{learner.algorithm}"
                    )
            elif inherited and learner.algorithm in set(declared_by) - set(removed_from):
                learner.values.setdefault(name, inherited[name])
