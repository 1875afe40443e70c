# A node's heartbeat. The world publishes it on marl/run, and the other nodes on marl/status.
uint8 READY=0
uint8 RUNNING=1
uint8 FINISHED=2
uint8 INTERRUPTED=3
uint8 FAILED=4
uint8 REFUSED=5  # because of a user error

string run       # empty until the node has received it from the world
string node      # "world", "referee", "recorder", "emulator" or "ROBOT/learner"
string settings  # the digest of the settings that must be equal on all nodes
string world     # the value of the setting `world`
string[] policies  # from the world, in real time: the digest of each robot's initial policy
uint8 phase      # one of the constants above
string reason    # why the node failed or refused, or why the recorder stopped recording

# From the world, `episode` is the first episode to run.
# From the recorder, these are the latest step of which it has all messages.
# From the referee in real time, they are the latest step that needs no Episode or Restart.
int32 episode
int32 step

string robot_settings  # from a learner in lockstep, before the first step: its settings, as JSON
