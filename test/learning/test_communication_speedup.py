"""Communication speeds up learning, as in Tan (1993)."""

from marl.reproduce.studies import tan1993
from marl_core.utils.signals import ignore_progress
from support.commands import run_marl_json


def measure_early_capture_steps(overrides):
    arguments = f"train.steps=8000 train.eval_episodes=1 {overrides}"
    steps = tan1993.measure_capture_steps(arguments, range(60), ignore_progress)
    return steps[:, tan1993.EARLY_COLUMN].mean()


def test_scout_shortens_the_hunt():
    rows = run_marl_json("reproduce", "tan", "--quick")["tables"][0]["rows"]
    assert [row["finding"] for row in rows[2:]] == ["faster"] * 2


def test_shared_episodes_and_policies_speed_up_learning():
    independent_steps = measure_early_capture_steps("")
    for overrides in (
        "communication.episodes=true",
        "communication.policies=average communication.every=10",
    ):
        assert measure_early_capture_steps(overrides) < 0.97 * independent_steps
