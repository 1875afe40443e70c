"""BenchMARL's tuned MAPPO on VMAS `navigation`: python benchmarl_time.py TARGET_RETURN SEED

It prints the seconds and the steps that it takes to reach that mean return.
"""

import sys
import tempfile
import time

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models.mlp import MlpConfig

TUNED_SETTINGS = {
    "on_policy_n_envs_per_worker": 120,
    "on_policy_collected_frames_per_batch": 12_000,
    "on_policy_n_minibatch_iters": 4,
    "on_policy_minibatch_size": 1000,
    "lr": 1e-3,
    "gamma": 0.9,
}
NO_OUTPUT_SETTINGS = {"evaluation": False, "loggers": [], "create_json": False}


class ExitAtTargetReturn(Callback):
    """Prints the elapsed time and the step count, and exits. Set `start_time` before training."""

    def __init__(self, target_return: float) -> None:
        super().__init__()
        self.start_time = 0.0
        self._target_return = target_return

    def on_batch_collected(self, _batch: object) -> None:
        if self.experiment.mean_return >= self._target_return:
            print(time.perf_counter() - self.start_time, self.experiment.total_frames)
            sys.exit()


def main(target_return: float, seed: int) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        config = ExperimentConfig.get_from_yaml()
        vars(config).update(TUNED_SETTINGS | NO_OUTPUT_SETTINGS | {"save_folder": directory})
        model_config = MlpConfig([64, 64], torch.nn.Linear, torch.nn.Tanh)
        task = VmasTask.NAVIGATION.get_from_yaml()
        callback = ExitAtTargetReturn(target_return)
        experiment = Experiment(
            task, MappoConfig.get_from_yaml(), model_config, seed, config, callbacks=[callback]
        )
        callback.start_time = time.perf_counter()
        experiment.run()


if __name__ == "__main__":
    main(target_return=float(sys.argv[1]), seed=int(sys.argv[2]))
