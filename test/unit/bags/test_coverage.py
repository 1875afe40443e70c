"""Sets of steps, as `marl bag info` counts them."""

import random

from marl_core.bags.coverage import StepSet, count_common_steps


def create_step_set(steps):
    step_set = StepSet()
    for episode, step in steps:
        step_set.add(episode, step)
    return step_set


def test_step_sets_agree_with_builtin_sets_in_any_order_of_arrival():
    rng = random.Random(0)
    samples = [[(rng.randrange(3), rng.randrange(40)) for _ in range(150)] for _ in range(3)]
    step_sets = [create_step_set(sample) for sample in samples]
    for step_set, sample in zip(step_sets, samples, strict=True):
        assert step_set.count_steps() == len(set(sample))
        assert step_set.duplicate_count == len(sample) - len(set(sample))
    assert count_common_steps(step_sets) == len(set.intersection(*map(set, samples)))


def test_a_gap_is_a_skipped_step_or_episode():
    assert create_step_set([(4, 0), (4, 2), (4, 1), (5, 0)]).count_gaps() == 0
    assert create_step_set([(0, 1), (0, 3), (2, 0), (3, 1)]).count_gaps() == 4
