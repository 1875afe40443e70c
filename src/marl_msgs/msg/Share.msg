# Learner -> its teammates, once in each step, with `communication`. It has no shaped reward.
string run
uint32 episode
uint32 step
float64[] sighting      # what the robot detects, in a common frame. The task defines the layout.
float32[] episode_rows  # an episode that just ended: features, action, raw reward and guidance by step
bool terminated         # the task ended that episode
float64[] policy        # the robot's tables, concatenated in the order of their names
float64 expertness      # with `policy`: the score by which teammates weight it
