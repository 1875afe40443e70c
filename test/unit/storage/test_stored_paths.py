"""Settings that are paths: what a bag's manifest reveals of them, and which are rejected."""

import shutil
from pathlib import Path

import pytest

from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment, load_experiment_and_unused_settings
from marl_core.storage.manifest import parse_manifest, serialize_manifest
from support.files import REPOSITORY_ROOT

PRIVATE_PATH_OVERRIDES = (
    "policy=secret/trained",
    "from_bag=secret/floor",
    "profile=secret/base.yaml",
    "teams.foragers.policy=secret/team",
    "robots.swift.policy=secret/random",
    "robots.swift.address=secret@swift:marl",
)


def create_manifest_text(*overrides):
    experiment, _ = load_experiment_and_unused_settings("foraging", overrides)
    return serialize_manifest("id", experiment)


def test_manifest_keeps_only_base_names():
    Path("secret").mkdir()
    shutil.copy(REPOSITORY_ROOT / "config/profiles/waffle.yaml", "secret/base.yaml")
    text = create_manifest_text(*PRIVATE_PATH_OVERRIDES)
    assert "secret" not in text
    recorded = parse_manifest(text, "").parse_experiment("")
    assert (recorded.policy, recorded.from_bag) == ("trained", "floor")
    assert [recorded.get_policy(robot) for robot in recorded.robots] == ["./random", "team"]
    assert recorded.profile == load_experiment("foraging", ["profile=waffle"]).profile

    other_text = create_manifest_text(*PRIVATE_PATH_OVERRIDES, "teams.foragers.policy=other/team")
    assert parse_manifest(other_text, "").policy_digest != parse_manifest(text, "").policy_digest


@pytest.mark.parametrize("setting", ["plugins", "policy", "from_bag", "profile"])
@pytest.mark.parametrize(
    ("value", "message"),
    [("x" * 150_000, "is too long"), ("x" * 300 + ".py", "is too long"), ("~no_user/x", "unknown")],
    ids=["150,000 characters", "a long name", "an unknown user"],
)
def test_invalid_path_is_a_short_user_error(setting, value, message):
    with pytest.raises(UserError, match=f"^{setting}: .*{message}") as error:
        load_experiment("foraging", [f"{setting}={value}"])
    assert len(str(error.value)) < 200
