# Driver -> world, supervisor and tools, with each command that it sends to the base.
builtin_interfaces/Time stamp
string run       # empty until the driver has joined a run
string robot
string settings  # the digest of the settings, as in Status

string launcher  # the id of the process that started the driver and its supervisor
bool connected   # the driver publishes to the base
bool gone        # the driver has sent its last zero velocity, and is exiting

uint64 ticket  # the arming token that the world must grant. It changes with every stop and outage.
bool armed
bool stopped   # an emergency stop is in effect
string held    # `reason` as text for the operator, with the likely cause; or empty

int32 choice      # the discrete action that is being executed; 0 while the robot is stopped
float64 v         # the linear velocity sent to the base, m/s
float64 w         # the angular velocity sent to the base, rad/s
float32[] ranges  # the range sectors from the robot's laser scan, if the policy uses them

uint32 episode      # of the action that is being executed
uint32 step
bool pose_verified  # the pose has followed the commanded turns, since arming and since any jump
uint8 reason        # why the driver stops or slows the robot despite the action, or NONE
uint8 base_reason   # DOCKED, WHEELS_DISABLED, NO_EMERGENCY_STOP or NONE, also while disarmed

uint8 NONE=0
uint8 DISARMED=1
uint8 EMERGENCY_STOP=2
uint8 WORLD_UNREACHABLE=3
uint8 SUPERVISOR_SILENT=4
uint8 DRIVER_SILENT=5
uint8 INVALID_ACTION=6
uint8 STALE_ACTION=7
uint8 LATE_ACTION=8
uint8 STALE_POSE=9
uint8 TILTED_POSE=10
uint8 OUTSIDE_ARENA=11
uint8 POSE_CHECK=12
uint8 POSE_MISMATCH=13
uint8 UNCOMMANDED_MOTION=14
uint8 STALE_SCAN=15
uint8 BLIND_LIDAR=16
uint8 FENCE=17
uint8 COLLISION=18
uint8 UNKNOWN_OBSTACLE=19
uint8 BLOCKED=20
uint8 BACKUP_LIMIT=21
uint8 DOCKED=22
uint8 WHEELS_DISABLED=23
uint8 NO_EMERGENCY_STOP=24
