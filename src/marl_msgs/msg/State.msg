# World -> referee, once in each step.
builtin_interfaces/Time stamp
string run
uint32 episode
uint32 step
Body[] bodies

# The actions that led to this state, in the order of the experiment's robots. Empty at step 0.
int32[] choices     # the index of each discrete action
float64[] commands  # v in m/s and w in rad/s, for each robot in turn

# In real time only.
bool[] benched    # whether each robot is inactive: disarmed, without a pose, or disconnected
float32[] ranges  # the measured range sectors of each robot in turn; NaN or empty to simulate them
