"""Learned teams against the scripted team: 5 seeds, with 200 episodes in Gazebo and on the twin.

The results of each experiment go into versus_scripted_EXPERIMENT.json.
"""

from functools import partial
from pathlib import Path

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import (
    Summary,
    add_team_scores,
    evaluate_in_each_world,
    map_on_all_cores,
    train_and_evaluate,
)
from benchmarks.common.results import record_results

SEED_COUNT = 5
EPISODE_COUNT = 200
# In these experiments the scripted team is the opponent, so it needs no separate evaluation.
COMPETITIVE_EXPERIMENTS = ("soccer",)


def run_seed(work_directory: Path, experiment_name: str, seed: int) -> dict[str, Summary]:
    run_directory = work_directory / f"{experiment_name}{seed}"
    return train_and_evaluate(run_directory, experiment_name, seed, EPISODE_COUNT)


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser)
    parser.add_argument("experiment_names", nargs="+", metavar="EXPERIMENT")
    arguments = parser.parse_args()
    for name in arguments.experiment_names:
        with record_results(f"versus_scripted_{name}") as results:
            run_experiment = partial(run_seed, arguments.work_directory, name)
            add_team_scores(results, "learned", map_on_all_cores(run_experiment, range(SEED_COUNT)))
            if name not in COMPETITIVE_EXPERIMENTS:
                path_prefix = arguments.work_directory / f"{name}-scripted"
                scripted = evaluate_in_each_world(
                    path_prefix, name, EPISODE_COUNT, "policy=scripted"
                )
                add_team_scores(results, "scripted", [scripted])


if __name__ == "__main__":
    main()
