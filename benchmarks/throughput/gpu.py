"""The steps per second and the score of `marl train`, with `device=cpu` and with `device=cuda`.

This needs a CUDA build of torch, which the private runtime does not have.
"""

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import run_marl
from benchmarks.common.results import record_results

CASES = (
    "foraging train.steps=1e6",
    "foraging train.steps=2e5 runs=16",
    "foraging train.steps=1e5 learner.hidden=[512,512] learner.batch_size=2048",
    "pursuit train.steps=4e6",
    "minimax_dqn",
)


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser)
    work_directory = parser.parse_args().work_directory
    with record_results("gpu") as results:
        for case_index, case in enumerate(CASES):
            case_directory = work_directory / str(case_index)
            arguments = ("train", *case.split())
            run_marl(case_directory / "warm_up", *arguments, "train.steps=5000")  # compiles kernels
            for device in ("cpu", "cuda"):
                summary = run_marl(case_directory / device, *arguments, f"device={device}")
                results.add_value(
                    f"{case}, {device}, rate", summary["steps_per_s"], "steps per second"
                )
                results.add_value(
                    f"{case}, {device}, total return", summary["total"], "per episode"
                )


if __name__ == "__main__":
    main()
