# Referee -> world, on each change: the positions of the task's regions, such as food, for display.
string run
float64[] x  # m; NaN for a region that is absent
float64[] y
