"""`marl check` on the shipped experiments, and on tasks that misdeclare their guidance."""

import pytest

from marl import contracts
from marl_core.loading.loader import load_experiment
from marl_core.tasks.foraging.task import Foraging
from marl_core.tasks.games.hunter_prey import HunterPrey


@pytest.mark.parametrize(
    ("arguments", "learning_status"),
    [
        ("foraging train.steps=1e5", "ok"),
        ("chicken", "ok"),
        ("fixed_opponent", "skipped"),
        ("gathering train.steps=6e4 task.rounds=100", "ok"),
        ("hunter_prey train.steps=6e4 task.rounds=100", "ok"),
    ],
)
def test_shipped_experiments_satisfy_the_contracts(capsys, arguments, learning_status):
    name, *overrides = arguments.split()
    contracts.check_contracts(load_experiment(name, overrides))
    statuses = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert statuses == [*["ok"] * 5, learning_status]


def test_runs_are_independent_when_all_episodes_of_only_some_seeds_end_together():
    assert contracts.runs_are_independent(load_experiment("keepaway_tiles")) is None


@pytest.mark.parametrize(
    ("name", "task_class"), [("foraging", Foraging), ("hunter_prey", HunterPrey)]
)
def test_wrong_uses_potential_violates_a_contract(monkeypatch, name, task_class):
    correct_value = task_class.uses_potential
    monkeypatch.setattr(task_class, "uses_potential", not correct_value)
    message = f"requires `uses_potential = {correct_value}`"
    with pytest.raises(contracts.ContractViolation, match=message):
        contracts.rules_are_sound(load_experiment(name))
