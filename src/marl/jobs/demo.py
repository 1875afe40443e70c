"""`marl demo`: train two foragers, then run them as nodes, without and with diminishing reward.

Diminishing reward reduces a robot's reward according to its sum over the last `shaping.window`
steps. A fast robot then has a reason to leave food for a slow one.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl.jobs.finalize import finalize_run
from marl.jobs.hooks import JobHooks
from marl.jobs.team import TeamJob
from marl.jobs.train import TrainingJob
from marl_core.errors import UserError
from marl_core.settings.overrides import parse_override
from marl_core.storage.run_directory import create_run_directory
from marl_core.utils.dependencies import BAGS
from marl_sim.factory import check_world_dependencies

DEMO_EXPERIMENT = "foraging"
HEADLESS_OVERRIDES = ("episodes=10", "learn=false")
GUI_OVERRIDES = ("episodes=1", "real_time_factor=3", "learn=false")


def run_demo(
    overrides: Sequence[str], output_directory: Path | None, hooks: JobHooks
) -> dict[str, Any]:
    """Run the stages `train`, `greedy` and `sharing`, each in a subdirectory of that name.

    `greedy` runs the trained policies without diminishing reward, and `sharing` runs them with it.

    Returns:
        The result of each stage under its name. The top-level scores are those of the last stage.
    """
    start_time = time.perf_counter()
    training = TrainingJob(DEMO_EXPERIMENT, overrides)
    experiment = training.experiment
    if experiment.runs > 1:
        raise UserError(
            f"runs={experiment.runs}: the demo trains one seed; use `marl train` for several"
        )
    hooks.ensure_libraries(
        [*training.libraries, *check_world_dependencies(experiment), *BAGS, "rclpy"]
    )
    run_directory = create_run_directory(experiment, "demo", output_directory)
    last_result = training.run(run_directory / "train", hooks)
    stage_results = {"train": last_result}

    default_overrides = GUI_OVERRIDES if experiment.gui else HEADLESS_OVERRIDES
    policy_override = f"policy={run_directory / 'train'}"
    non_shaping_overrides = [
        override for override in overrides if "shaping." not in parse_override(override).key
    ]
    overrides_by_stage = {
        "greedy": [*non_shaping_overrides, "shaping.function=none"],
        "sharing": overrides,
    }
    for stage, stage_overrides in overrides_by_stage.items():
        if last_result["interrupted"]:
            break
        team = TeamJob(DEMO_EXPERIMENT, [*default_overrides, *stage_overrides, policy_override])
        team.title = f"ROS 2 team on {experiment.world}, {stage}"
        last_result = team.run(run_directory / stage, hooks)
        stage_results[stage] = last_result

    result = {
        **last_result,
        **stage_results,
        "run": str(run_directory),
        "wall_s": time.perf_counter() - start_time,
    }
    finalize_run(run_directory, result, experiment.report)
    return result
