"""Upgrade the version 1 state of the trainer, the runner, the referee, the twin and the games.

The runner is the training loop, the referee applies the task's rules, and the twin is the built-in
2D simulator. A game is a grid or matrix game, which has no physics and so no `world` keys. Each
rule maps a pattern of a version 1 key to its version 2 name.

The agents keep their indices here. `agent_order` replaces those by robot names.
"""

import numpy as np

from marl_core.storage.migrations.key_rules import KeyRule, rename_keys
from marl_core.storage.tensor_file import Arrays

RULES: list[KeyRule] = [
    (r"^steps$", "runner.iteration_count"),
    (r"^episodes$", "runner.episode_counts"),
    (r"^seconds$", "elapsed_s"),
    (r"^loop\.(choices|commands)", r"runner.actions.\1"),
    (r"^loop\.agents", "runner.agents"),
    (r"^loop\.sharers", "runner.communicators"),
    (r"^loop\.pools\.(\d+)\.steps", r"loop.pools.\1.iteration_count"),
    (r"^loop\.pools", "runner.opponent_pools"),
    (r"^loop\.referee\.seen", "loop.referee.timestep"),
    (r"^loop\.referee\.streams", "loop.referee.rng_states"),
    (r"^loop\.world\.bodies", "loop.world.measured_state"),
    (r"^loop\.world\.state", "loop.world.internal_state"),
    (r"^loop\.world\.quirks", "loop.world.randomization"),
    (r"^loop\.world\.streams", "loop.world.rng_states"),
    (r"^loop\.(referee|world)", r"runner.env.\1"),
]
# These apply only to games, since a robot task or a plugin may use the same keys for other things.
GAME_RULES: list[KeyRule] = [
    (r"referee\.task\.games", "referee.task.game_counts"),
    (r"referee\.task\.timers", "referee.task.apple_timers"),
    (r"referee\.task\.ripe", "referee.task.apple_present"),
    (r"referee\.task\.prey", "referee.task.prey_cells"),
]
REFEREE_KEY = "runner.env.referee"
# The referee's version 1 `memory` is [envs, robots, 3]: x and y of the idle anchor (the position
# from which a robot's movement is measured), then the previous potential of reward shaping.
PREVIOUS_POTENTIAL_COLUMN = 2


def upgrade_state(arrays: Arrays) -> Arrays:
    """Return `arrays` with version 2 keys. The state of a learner node is returned unchanged."""
    if "loop.referee.memory" not in arrays:
        return arrays
    arrays = rename_keys(arrays, RULES)
    has_world = any(key.startswith("runner.env.world.") for key in arrays)
    if not has_world:
        arrays = rename_keys(arrays, GAME_RULES)

    memory = arrays.pop(f"{REFEREE_KEY}.memory")
    arrays[f"{REFEREE_KEY}.idle_anchors"] = memory[..., :PREVIOUS_POTENTIAL_COLUMN]
    arrays[f"{REFEREE_KEY}.previous_potential"] = memory[..., PREVIOUS_POTENTIAL_COLUMN]

    # Version 1 was saved after the world had stepped and the finished episodes had been reset.
    arrays["runner.env.is_state_observed"] = np.array(False)
    arrays["runner.env.reset_mask"] = np.zeros(len(memory), bool)
    return arrays
