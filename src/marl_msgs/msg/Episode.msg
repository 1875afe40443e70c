# Referee -> world, before each episode and once after the last.
string run
uint32 episode  # the index of the episode that is about to start
Body[] start    # the bodies' start poses; empty in a game, and after the last episode

# The result of the previous episode. These are empty before the first.
string[] robots
float64[] returns  # the sum of each robot's raw rewards
string winner      # the name of a team, or empty
string sha256      # the hash of all of its states and actions
