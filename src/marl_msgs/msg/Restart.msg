# Referee -> world, during an episode: instead of executing this step, put the bodies here, at rest.
string run
uint32 episode
uint32 step
Body[] bodies
