"""The criteria that select one of a game's equilibria.

They are defined apart from the solvers, which are slow to import.
"""

from typing import Literal, get_args

# What a correlated equilibrium maximises (Greenwald and Hall, 2003), in this order: the sum of the
# players' values, their minimum, their maximum, or each player's own value.
Objective = Literal["utilitarian", "egalitarian", "republican", "libertarian"]
# Which of several Nash equilibria is used: the first or the second that the Lemke-Howson algorithm
# finds, or the best one for the robot.
Selection = Literal["first", "second", "best"]
OBJECTIVES: tuple[str, ...] = get_args(Objective)
SELECTIONS: tuple[str, ...] = get_args(Selection)
