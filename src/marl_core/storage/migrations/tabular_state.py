"""Upgrade the version 1 state of tabular, approximate and fuzzy learners.

Version 1 stored all of it below `learner`, for a frozen robot too. Version 2 stores what acting
needs below `policy`. Each rule maps a pattern of a version 1 key to its version 2 name.
"""

from marl_core.storage.migrations.key_rules import KeyRule, rename_keys
from marl_core.storage.tensor_file import Arrays

MARKER_KEY = "learner.before"  # a key that every tabular learner has, and no other learner
POLICY_RULES: list[KeyRule] = [
    (r"^learner\.tables", "policy.store.tables"),
    (r"^learner\.work", "policy.store.slots"),
    (r"^learner\.coder\.sampled", "policy.state_encoder.encoder.sample_counts"),
    (r"^learner\.coder", "policy.state_encoder.encoder"),
    (r"^learner\.codes\.places", "policy.state_encoder.features.coordinates"),
    (r"^learner\.codes", "policy.state_encoder.features"),
    (r"^learner\.lasting\.tallies", "policy.tracker.accumulators"),
    (r"^learner\.lasting\.reward", "policy.tracker.rewards"),
    (r"^learner\.lasting\.all_rewards", "policy.tracker.joint_rewards"),
    (r"^learner\.lasting\.lost", "policy.tracker.has_gap"),
    (r"^learner\.lasting", "policy.tracker"),
    (r"^learner\.states", "policy.states"),
    (r"^learner\.places", "policy.action_indices"),
    (r"^learner\.choices", "policy.actions"),
    (r"^learner\.used\.0", "policy.action_entries"),  # continuous_q
    (r"^learner\.used\.1", "policy.action_shares"),
    (r"^learner\.picks", "policy.rule_actions"),  # fuzzy_q
    (r"^learner\.noise", "policy.action_noise"),  # fuzzy_actor_critic
]
LEARNER_RULES: list[KeyRule] = [
    (r"^learner\.before", "learner.transitions.previous_states"),
    (r"^learner\.trail\.points", "learner.history.samples"),
    (r"^learner\.trail\.count", "learner.history.sample_count"),
    (r"^learner\.trail\.every", "learner.history.interval"),
    (r"^learner\.trail\.ticks", "learner.history.update_index"),
    (r"^learner\.traces\.strengths", "learner.traces.eligibilities"),
    (r"^learner\.traces\.newest", "learner.traces.newest_index"),
    (r"^learner\.fired", "learner.fired_rule_rates"),  # classifier
    (r"^learner\.payoffs", "learner.game_returns"),
    (r"^learner\.bytes", "learner.pending_transitions"),  # exorl
    (r"^learner\.rewards", "learner.pending_rewards"),
    (r"^learner\.due", "learner.updates_until_plan"),  # bayesian
]


def upgrade_state(arrays: Arrays) -> Arrays:
    """Upgrade every tabular learner in a node's or a trainer's state."""
    upgraded = dict(arrays)
    prefixes = [key.removesuffix(MARKER_KEY) for key in arrays if key.endswith(MARKER_KEY)]
    for prefix in prefixes:
        keys = [key for key in arrays if key.startswith(f"{prefix}learner.")]
        learner_arrays = {key.removeprefix(prefix): upgraded.pop(key) for key in keys}
        for key, array in rename_keys(learner_arrays, POLICY_RULES + LEARNER_RULES).items():
            upgraded[prefix + key] = array
    return upgraded
