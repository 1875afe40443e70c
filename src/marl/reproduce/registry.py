"""Every study, by the name that `marl reproduce` takes.

A study is a set of trainings, most often from a published paper, whose results fill tables.
"""

from marl.reproduce.study import Study
from marl_core.utils.registry import Registry

STUDIES: Registry[Study] = Registry(
    "study",
    # Diminishing reward reduces an agent's reward once its recent sum reaches a threshold.
    diminishing="marl.reproduce.studies.sun2018:STUDY",
    diminishing_robots="marl.reproduce.studies.sun2018_robots:STUDY",
    littman="marl.reproduce.studies.littman1994:STUDY",
    nash_q="marl.reproduce.studies.hu2003:STUDY",
    wolf="marl.reproduce.studies.bowling2002:STUDY",
    cooperation="marl.reproduce.studies.matignon2007:STUDY",
    tan="marl.reproduce.studies.tan1993:STUDY",
    league="marl.reproduce.studies.league:STUDY",  # every learner on each robot task
)
