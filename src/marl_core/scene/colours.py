"""The colours of robots and markings, as (red, green, blue) in [0, 1]."""

Colour = tuple[float, float, float]

PALETTE: tuple[Colour, ...] = (
    (0.0, 0.45, 0.85),  # blue
    (0.95, 0.5, 0.05),  # orange
    (0.6, 0.3, 0.75),  # purple
    (0.85, 0.15, 0.2),  # red
    (0.1, 0.7, 0.75),  # cyan
    (0.9, 0.45, 0.7),  # pink
    (0.55, 0.35, 0.2),  # brown
    (0.85, 0.8, 0.1),  # yellow
)
TEAM_COLOURS = (PALETTE[0], PALETTE[3])  # of two opposing teams
WHITE: Colour = (0.95, 0.95, 0.95)
ORANGE: Colour = (1.0, 0.45, 0.0)
FIELD_GREEN: Colour = (0.13, 0.45, 0.17)
