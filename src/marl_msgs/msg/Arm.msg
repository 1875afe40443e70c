# `marl arm` -> world: a request to arm robots.
string run
uint32 stops      # copied from Floor. The request is ignored if there has been a stop since.
uint64[] tickets  # the arming token of each robot's driver; 0 leaves that robot unchanged
bool at_start     # these robots are at their `start` poses, so their odometry is reset
