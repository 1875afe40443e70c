# World -> drivers, at 20 Hz, in the real-time worlds. It also renews their arming leases.
builtin_interfaces/Time stamp
string run
string settings  # the digest of the settings, as in Status
Body[] bodies    # the estimated states of the robots in the experiment's order, and then the ball

# One element for each robot.
float32[] ages    # seconds since its pose was measured; infinite if it never was
float32[] drifts  # the bound on its odometry error, m
uint64[] granted  # the arming token that arms its driver, or 0

bool stopped  # an emergency stop is in effect, until `marl arm`
uint32 stops  # the number of emergency stops so far

float64[] homing  # v and w of each robot while they drive to their start poses; otherwise empty
Body[] wanted     # the ball's goal pose, while the operator is asked to put it there

# One element for each robot.
Body[] measured  # its latest measured pose, from `ages` ago, without filtering or prediction
float32[] tilts  # the angle between the vertical and the up axis of that pose, rad
bool[] checked   # it has passed the checks of its first arming, or needs none
bool[] driver_connected  # the world receives its driver's reports
