"""The features that an agent appends to its task's observation. Checkpoints store their names.

The shaping features describe the diminishing reward, which scales a robot's positive reward down as
I, its sum over the last `shaping.window` steps, reaches the threshold tau (`shaping.tau`).

- The headroom is tau - I, scaled into [-1, 1]. It is negative once I exceeds tau.
- The factor multiplies the next positive reward. It is in [0, 1], except that the shaping function
  `negative_step` makes it -1 once I reaches tau.
- Idleness rises linearly from 0 to 1 between 3 s and 10 s without movement. Only steps in which
  the task expects motion (`Verdict.on_offer`), and I is below tau, count.
"""

from marl_core.env.specs import FeatureKind, FeatureSpec, ObservationSpec

HEADROOM_FEATURE = "shaping.headroom"
FACTOR_FEATURE = "shaping.factor"
IDLENESS_FEATURE = "idleness"
SHAPING_FEATURES = (HEADROOM_FEATURE, FACTOR_FEATURE)
SHAPING_SLICE = "shaping"
IDLENESS_SLICE = "idleness"

HEADROOM_SCALE = 2.0
"""The headroom feature is h / (|h| + HEADROOM_SCALE), where h = tau - I."""


def append_agent_features(task_observation: ObservationSpec) -> ObservationSpec:
    """Return the spec of a policy's input: the task's features, then shaping, then idleness."""
    shaping = [
        FeatureSpec(name, FeatureKind.SCALAR, unit="", low=-1.0, high=1.0)
        for name in SHAPING_FEATURES
    ]
    idleness = [FeatureSpec(IDLENESS_FEATURE, FeatureKind.SCALAR, unit="", low=0.0, high=1.0)]
    with_shaping = task_observation.append_slice(SHAPING_SLICE, shaping)
    return with_shaping.append_slice(IDLENESS_SLICE, idleness)
