"""The results in figures 3, 4 and 5 of Sun, Chang, Wu and Lin (2018).

They are the bar heights in the authors' plotting scripts
(github.com/petwill/diminishing-reward-shaping, commit 47997c9), which give no seeds or errors.
"""

Shaping = tuple[str, float]
"""The values of `shaping.function` and `shaping.tau`.

The function reduces an agent's reward according to its recent sum, with tau as threshold or scale.
"""
PublishedReturns = dict[Shaping, tuple[float, ...]]
"""Each agent's items per game, from the slowest agent to the fastest."""

UNSHAPED: Shaping = ("none", 1)
STEP_6: Shaping = ("step", 6)

GATHERING: PublishedReturns = {
    UNSHAPED: (561, 1386),
    ("step", 10): (595, 1309),
    ("step", 8): (601, 1269),
    STEP_6: (696, 927),
    ("negative_step", 10): (595, 1293),
    ("negative_step", 8): (697, 1207),
    ("negative_step", 6): (751, 960),
    ("exponential", 5): (582, 1237),
    ("exponential", 10): (610, 1237),
    ("exponential", 25): (574, 1292),
    ("exponential", 50): (612, 1260),
}
HUNTER_PREY: PublishedReturns = {
    UNSHAPED: (180, 506),
    ("step", 8): (192, 496),
    STEP_6: (194, 493),
    ("step", 4): (225, 444),
    ("step", 2): (211, 479),
    ("negative_step", 8): (188, 487),
    ("negative_step", 6): (200, 478),
    ("negative_step", 4): (222, 322),
    ("negative_step", 2): (144, 177),
    ("exponential", 5): (167, 510),
    ("exponential", 10): (185, 477),
    ("exponential", 25): (198, 483),
    ("exponential", 50): (215, 458),
}
THREE_AGENTS: PublishedReturns = {
    UNSHAPED: (502, 1160, 1659),
    ("step", 10): (569, 1214, 1465),
    ("step", 8): (654, 1202, 1312),
    STEP_6: (780, 879, 928),
    ("negative_step", 10): (529, 1220, 1555),
    ("negative_step", 8): (653, 1129, 1193),
    ("negative_step", 6): (752, 950, 959),
    ("exponential", 5): (442, 1101, 1653),
    ("exponential", 10): (516, 910, 1721),
    ("exponential", 25): (541, 1142, 1570),
    ("exponential", 50): (515, 1161, 1679),
}
GATHERING_BY_SPAWN_TIME: dict[int, PublishedReturns] = {
    5: {UNSHAPED: (561, 1386), STEP_6: (726, 806)},
    10: {UNSHAPED: (327.8, 854.3), STEP_6: (370, 802.6)},
    15: {UNSHAPED: (267.8, 533.9), STEP_6: (241.1, 512.2)},
    20: {UNSHAPED: (117.7, 531.8), STEP_6: (124.8, 510.2)},
}
