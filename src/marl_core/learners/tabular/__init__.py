"""Learners that store tables, and the parts that they are composed of.

A *model* is one robot in one run, and `model_index = run_index * robot_count + robot_index`. Tables
are [models, rows, ...]. A row is a state of a game, or comes from `learner.features`. An action's
entry in a row is its index among the legal actions of that state.

| Term | Meaning |
|---|---|
| Player | A robot, by its index in the task |
| Blended | A state's values are a weighted mean of several *active rows*, as with tile coding |
| Slot | A buffer for one encoded observation. With blended rows, a state is a slot's index |
| Transition | A record of `TRANSITION_DTYPE` that describes one completed action |
| Query | A record of that type that only names a state to evaluate |
| Legal row | The index of a state's legal actions in `ActionLookup` |
"""
