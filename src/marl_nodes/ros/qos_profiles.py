"""The quality-of-service profiles of the topics between a run's nodes."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# From 2.14.6 to 3.2, Fast DDS keeps at most 400 samples for a writer, whatever its depth is.
BACKLOG_DEPTH = 400
# A subscription's depth is shared by all of its publishers, so a topic with many needs more.
FAN_IN_DEPTH = 256

RELIABLE = QoSProfile(depth=10)

# For periodic messages. A reliable subscription would delay new messages until a lost one arrived.
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
BEST_EFFORT_FAN_IN = QoSProfile(depth=FAN_IN_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)

# Reliable, and a subscription that is matched late still receives the last `depth` messages.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DURABLE_SHORT = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DURABLE_FAN_IN = QoSProfile(depth=FAN_IN_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# For topics of which the recorder must not lose a message, even if it is delayed.
DURABLE_BACKLOG = QoSProfile(depth=BACKLOG_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def get_step_input_qos(is_real_time: bool) -> QoSProfile:
    """Return the profile for subscribing to observations or actions.

    In lockstep the world waits for each robot's action, so every message is needed. In real time
    it steps by the clock, so only the latest one is.
    """
    return BEST_EFFORT if is_real_time else RELIABLE
