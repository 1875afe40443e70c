"""How evenly a team's returns are distributed, after training with and without diminishing reward.

Each team is evaluated in Gazebo and on the twin. The results go into
diminishing_reward_EXPERIMENT.json.
"""

from itertools import product

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import (
    Summary,
    add_team_scores,
    evaluate_in_each_world,
    map_on_all_cores,
    train_and_evaluate,
)
from benchmarks.common.results import record_results

OVERRIDES_BY_VARIANT = {"raw": ("shaping.function=none",), "diminishing": ()}


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser)
    parser.add_argument("experiment_name")
    parser.add_argument("seed_count", type=int)
    parser.add_argument("episode_count", type=int)
    arguments = parser.parse_args()
    name = arguments.experiment_name
    seeds = range(arguments.seed_count)

    def run_case(case: tuple[str, int]) -> dict[str, Summary]:
        variant, seed = case
        run_directory = arguments.work_directory / f"{name}-{variant}{seed}"
        overrides = OVERRIDES_BY_VARIANT[variant]
        return train_and_evaluate(run_directory, name, seed, arguments.episode_count, *overrides)

    with record_results(f"diminishing_reward_{name}") as results:
        cases = list(product(OVERRIDES_BY_VARIANT, seeds))
        case_results = dict(zip(cases, map_on_all_cores(run_case, cases), strict=True))
        for variant in OVERRIDES_BY_VARIANT:
            add_team_scores(results, variant, [case_results[variant, seed] for seed in seeds])
        path_prefix = arguments.work_directory / f"{name}-scripted"
        scripted = evaluate_in_each_world(
            path_prefix, name, arguments.episode_count, "policy=scripted"
        )
        add_team_scores(results, "scripted", [scripted])


if __name__ == "__main__":
    main()
