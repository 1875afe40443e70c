# Referee -> one robot's learner, once in each step. It has only what that robot may observe.
builtin_interfaces/Time stamp
string run
uint32 episode
uint32 step
float32[] features     # the observation vector
float32 reward         # the raw task reward for the previous step
float64 reward_so_far  # its sum over the episode, so that a lost message loses no reward
float32 mates_reward   # the sum of its teammates' `reward`; 0 unless learner.team_reward is set
float32 guidance       # the undiscounted change in the potential; at step 0, the potential
int32 applied          # the discrete action that the world executed in the previous step
uint32 idle_steps      # the steps that it has stayed in one position while reward was available
bool benched           # the robot is inactive, so this step is not used for learning
bool restart           # the referee is moving bodies, so this step's action is not executed
bool terminated        # the task ended the episode
bool truncated         # the episode reached its step limit; the state is not terminal
bool game_over         # one game of a match ended, and `features` are those of the next

# In the order of the experiment's robots. Each is empty unless the algorithm requires it.
int32[] all_applied
float32[] all_rewards
