"""Short trainings that cover every algorithm, encoder, wrapper and task.

Each case is the arguments of `marl train`: an experiment name, then overrides.
"""

ROBOT_TRAINING = "train.steps=1200 train.envs=2 train.eval_episodes=2 task.episode_steps=130"
GAME_TRAINING = "train.steps=400 train.envs=2 train.eval_episodes=2 task.episode_steps=45"
SMALL_DQN = "learner.hidden=[6] learner.batch=8 learner.replay=64 learner.warmup=10"
SMALL_DQN += " learner.target_every=7"
# PPO updates once in 1,024 decisions, so this makes two updates.
SMALL_PPO = "learner.hidden=[6] learner.hold=3 train.steps=8000"
FORAGING = f"{ROBOT_TRAINING} task.sectors=0 task.reach=0.4 task.refill_steps=30"
COARSE = "learner.features.levels=2 learner.features.awareness=0"
HUNTER_GRID = f"{GAME_TRAINING} task.size=4 task.depth=1"

ALGORITHM_OVERRIDES = {
    "dqn": SMALL_DQN,
    "hysteretic_dqn": SMALL_DQN,
    "vdn": SMALL_DQN,
    "qmix": f"{SMALL_DQN} learner.mixing=3",
    "minimax_dqn": SMALL_DQN,
    "ippo": SMALL_PPO,
    "mappo": SMALL_PPO,
    "q": COARSE,
    "sarsa": COARSE,
    "minimax_q": COARSE,
    "nash_q": COARSE,
    "friend_q": COARSE,
    "foe_q": f"{COARSE} learner.features.tilings=2",
    "team_q": COARSE,
    "correlated_q": COARSE,
    "jal": COARSE,
    "exorl": COARSE,
    "phc": COARSE,
    "wolf_phc": COARSE,
    "distributed_q": COARSE,
    "hysteretic_q": COARSE,
    "bayesian": "learner.features.inputs=[carrying,food0.distance] learner.samples=2",
    "classifier": "",
    "sarsa_lambda": f"{COARSE} learner.features.tilings=2",
    "rq": "",
    "vqql": "learner.features.prototypes=6 learner.features.samples=20",
    "modular_q": "learner.features.levels=2",
    "lazy_q": "learner.memory=12",
    "behaviour_q": "",
    "continuous_q": "learner.units=12",
    "fuzzy_q": COARSE,
    "fuzzy_actor_critic": COARSE,
    "modular_fuzzy_q": "learner.features.levels=2",
    "minimax_fuzzy_q": COARSE,
}

ALGORITHM_CASES = {
    f"algorithm-{name}": f"{name} {FORAGING} {overrides}"
    for name, overrides in ALGORITHM_OVERRIDES.items()
} | {
    "algorithm-coordination_vi": f"opt_in {GAME_TRAINING} learner.epsilon=0.2",
    "algorithm-fictitious_play": f"three_pennies {GAME_TRAINING}",
}

GAME_CASES = {
    f"game-{name}": f"{name} {GAME_TRAINING}"
    for name in (
        *("chain_world", "chicken", "cliff", "climbing", "crossing", "fixed_opponent"),
        *("grid_game", "matching_pennies", "narrow_soccer", "own_payoffs", "penalty"),
    )
} | {
    "game-grid_soccer": f"grid_soccer {GAME_TRAINING} learner.algorithm=q",
    "game-hunter_grid": f"hunter_grid {HUNTER_GRID}",
    "game-gathering": f"gathering {GAME_TRAINING} task.size=3 {SMALL_DQN} learner.update_every=4",
    "game-hunter_prey": f"hunter_prey {GAME_TRAINING} task.size=3 {SMALL_DQN} "
    "learner.update_every=4",
}

FEATURE_CASES = {
    "task-keepaway": f"keepaway {ROBOT_TRAINING} {SMALL_PPO}",
    "task-keepaway_tiles": f"keepaway_tiles {ROBOT_TRAINING} learner.features.tilings=2 "
    "learner.features.levels=2 learner.hold=6",
    "task-pursuit": f"pursuit {ROBOT_TRAINING} {SMALL_PPO} task.sectors=2 learner.hold=1 "
    "train.steps=2700",
    "task-observation": f"observation {ROBOT_TRAINING} learner.memory=8",
    "task-soccer": f"soccer {ROBOT_TRAINING} {SMALL_PPO}",
    "task-duel": f"duel {ROBOT_TRAINING} {COARSE}",
    "shaping-tau_range": f"foraging {FORAGING} {SMALL_DQN} shaping.window=40",
    "shaping-tabular": f"q {FORAGING} {COARSE} shaping.function=exponential shaping.window=40",
    "encoder-kanerva": f"sarsa_lambda {FORAGING} learner.features.kind=kanerva "
    "learner.features.prototypes=10",
    "encoder-vq_collecting": f"vqql {FORAGING} learner.features.prototypes=6",
    "hold-until_change": f"q {FORAGING} {COARSE} learner.until=[change,reward]",
    "hold-single_env": f"ippo {FORAGING} {SMALL_PPO} train.envs=1",
    "classifier-profit_sharing": f"crossing {GAME_TRAINING} learner.credit=profit_sharing",
    "no_randomisation": f"q {FORAGING} {COARSE} train.randomise=false",
    "self_play": f"soccer {ROBOT_TRAINING} {SMALL_PPO} teams.red.policy=self_play train.pool=3",
    "sharing-episodes": f"hunter_grid {HUNTER_GRID} sharing.episodes=true sharing.sightings=true",
    "sharing-experts": f"hunter_grid {HUNTER_GRID} sharing.policies=experts sharing.every=17",
    "runs-tabular": f"q {FORAGING} {COARSE} runs=2",
    "runs-deep": f"dqn {FORAGING} {SMALL_DQN} runs=2",
    # Agents whose state has equal shapes, so that only the values show a swap.
    "same_algorithm-tabular": f"q {FORAGING} {COARSE} robots.swift.learner.rate=0.5 "
    "robots.steady.learner.epsilon=0.4",
    "same_algorithm-deep": f"dqn {FORAGING} {SMALL_DQN} robots.swift.learner.rate=0.01 "
    "robots.steady.learner.gap=0.5",
    "mixed_learners": f"mixed {FORAGING} train.steps=6400 train.envs=32 "
    "robots.ppo.learner.hidden=[6] "
    + " ".join(
        f"robots.{robot}.{override}"
        for robot in ("vdn1", "vdn2", "qmix1", "qmix2", "hysteretic")
        for override in f"{SMALL_DQN} learner.replay=320".split()
    ),
}

TRAINING_CASES = ALGORITHM_CASES | GAME_CASES | FEATURE_CASES
