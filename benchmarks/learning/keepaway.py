"""How long the keepers keep the ball, with tile-coded SARSA(lambda) and with fixed policies."""

from benchmarks.common.arguments import create_parser
from benchmarks.common.results import record_results
from marl.training.multi_seed import evaluate_returns, train_seeds
from marl_core.loading.loader import load_experiment

EXPERIMENT_NAME = "keepaway_tiles"
TWIN_EPISODE_COUNT = 200
OVERRIDES_BY_POLICY = {
    "sarsa_lambda": [],
    "always hold": ["train.steps=1", "learner.behaviours=[hold]"],
    "random": ["train.steps=1", "policy=random"],
    "random, repeated for 2 s": ["train.steps=1"],
    "scripted": ["train.steps=1", "policy=scripted"],
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("seed_count", type=int)
    parser.add_argument("gazebo_episode_count", type=int)
    arguments = parser.parse_args()
    episode_counts = {"twin": TWIN_EPISODE_COUNT, "gazebo": arguments.gazebo_episode_count}
    with record_results("keepaway") as results:
        for policy_name, overrides in OVERRIDES_BY_POLICY.items():
            training = load_experiment(EXPERIMENT_NAME, overrides)
            trained_runner = train_seeds(training, range(arguments.seed_count))
            for world, episode_count in episode_counts.items():
                evaluation = load_experiment(
                    EXPERIMENT_NAME,
                    [*overrides, f"world={world}", f"train.eval_episodes={episode_count}"],
                )
                # A keeper's return is the duration of the possession.
                durations_s = evaluate_returns(evaluation, trained_runner)[:, 0]
                results.add_samples(f"{policy_name}, {world}", durations_s, "s")
                results.add_value(f"{policy_name}, {world}, mean", durations_s.mean(), "s")


if __name__ == "__main__":
    main()
