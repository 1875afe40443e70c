# Learner -> world: the value of a setting that can change at run time, initially and on a change.
string run
uint32 episode  # of the first observation to which this value applies
uint32 step
string robot
string name     # such as "shaping.tau"
float64 value
