"""JaxMARL's `simple_tag`, 3 against 1, with jit, vmap and scan: python jaxmarl_rate.py ENV_COUNT

It prints three samples of the steps per CPU second.
"""

import sys
import time

import jax
import jaxmarl

STEP_COUNT = 500
ACTION_COUNT = 5
SAMPLE_COUNT = 3


def main(env_count: int) -> None:
    env = jaxmarl.make("MPE_simple_tag_v3")
    action_shape = (STEP_COUNT, len(env.agents), env_count)
    actions = jax.random.randint(jax.random.key(0), action_shape, 0, ACTION_COUNT)
    rng_keys = jax.random.split(jax.random.key(1), (STEP_COUNT, env_count))

    def step(carry, inputs):
        _, state = carry
        step_keys, step_actions = inputs
        actions_by_agent = dict(zip(env.agents, step_actions, strict=True))
        observations, state, rewards, _, _ = jax.vmap(env.step)(step_keys, state, actions_by_agent)
        # Without this sum, XLA would compute only the last step's observations and rewards.
        checksum = sum(leaf.sum() for leaf in jax.tree.leaves((observations, rewards)))
        return (observations, state), checksum

    run_rollout = jax.jit(lambda carry: jax.lax.scan(step, carry, (rng_keys, actions)))
    initial_carry = jax.vmap(env.reset)(rng_keys[0])
    rates = []
    for _ in range(1 + SAMPLE_COUNT):
        start_time = time.process_time()
        jax.block_until_ready(run_rollout(initial_carry))
        rates.append(env_count * STEP_COUNT / (time.process_time() - start_time))
    print(*rates[1:])  # the first includes the compilation


if __name__ == "__main__":
    main(env_count=int(sys.argv[1]))
