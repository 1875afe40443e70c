# Learner -> world and driver. It responds to the Observation with the same run, episode and step.
builtin_interfaces/Time stamp  # the observation's stamp. A driver executes only recent actions.
string run
uint32 episode
uint32 step
int32 choice  # the index of the discrete action; 0 with continuous actions
float64 v     # linear velocity, m/s
float64 w     # angular velocity, rad/s
bool restart  # copied from the observation
bool last     # the observation was the episode's last, so this action is not executed
bool stalled  # with `last`: the robot stalled during this episode
