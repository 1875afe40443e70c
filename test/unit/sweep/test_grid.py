"""Building, validating and reading a sweep's grid."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl.jobs.hooks import JobHooks
from marl.sweep.grid import build_grid
from marl.sweep.runner import validate_sweep
from marl_core.errors import UserError
from marl_core.storage.sweep_grid import SWEEP_FILE, SweepGrid, Variant, read_grid
from support.cli_checks import assert_rejected_at_start
from support.in_process import run_command


@given(st.integers(1, 40), st.integers(1, 12))
def test_seed_batches_cover_every_trial_once_and_are_balanced(seed_count, max_batch_size):
    variants = [Variant(changes={}, settings={})] * 2
    grid = SweepGrid(
        name="", seeds=range(5, 5 + seed_count), stack=max_batch_size, variants=variants
    )
    batches = grid.seed_batches
    assert [trial for batch in batches for trial in batch] == grid.trials
    assert all(batch[0].variant_index == batch[-1].variant_index for batch in batches)
    sizes = [len(batch) for batch in batches]
    assert max(sizes) <= min(max_batch_size, min(sizes) + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--vary shaping.tua=1,2", "did you mean 'tau'"),
        ("--vary shaping.tau", "write key=value,value"),
        ("--vary shaping.tau=1,1.0", "are the same experiment"),
        ("--vary shaping.tau=1 --vary shaping.tau=2", "varied twice"),
        ("--vary seed=1,2", "use --seeds"),
        ("--vary policy=untrained,idle", "policy=idle: there is nothing to train"),
        ("from_bag=typo", "typo"),
        ("--seeds 10001", "at most 10,000 trials"),
        ("--address nowhere", "write HOST:PORT"),
    ],
)
def test_invalid_argument_gives_one_message(arguments, message):
    assert_rejected_at_start(run_command("sweep", "foraging", *arguments.split()), message)


def test_commas_inside_brackets_do_not_separate_values():
    grid = build_grid("foraging", [], ["learner.hidden=[8], [8, 4]"], seed_count=1)
    assert [variant.experiment.learner.hidden for variant in grid.variants] == [[8], [8, 4]]


def test_local_sweep_does_not_need_ray():
    libraries = []
    grid = build_grid("foraging", [], [], seed_count=1)
    validate_sweep(grid, address="", hooks=JobHooks(ensure_libraries=libraries.extend))
    assert "torch" in libraries
    assert "ray" not in libraries


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('"seeds":[0]', '"seeds":[]', "`seeds`"),
        ('{"version":1', '{"version":99', "upgrade marl"),
        ('"window":360', '"window":-1', "shaping.window"),
    ],
)
def test_invalid_stored_grid_is_named_with_its_field(old_text, new_text, message):
    text = build_grid("foraging", [], [], seed_count=1).model_dump_json()
    Path(SWEEP_FILE).write_text(text.replace(old_text, new_text, 1))
    with pytest.raises(UserError, match=f"{SWEEP_FILE}.*{message}"):
        read_grid(Path())
