"""The statistics in a study's tables."""

import numpy as np

from marl.reproduce import significance
from marl.reproduce.tables import Row, Table, format_table


def test_only_significant_effects_become_findings():
    rng = np.random.default_rng(0)
    unshaped = Row("", rng.normal((500, 1300), 30, (8, 2)))
    similar = Row("", rng.normal((505, 1295), 30, (8, 2)))
    more_even = Row("", rng.normal((700, 900), 30, (8, 2)))
    identical = Row("", unshaped.samples)
    significance.assign_sharing_findings(
        [(row, unshaped) for row in (similar, more_even, identical)]
    )
    assert similar.finding == identical.finding == "within seed noise"
    assert more_even.finding == "more even, slowest gains, fastest takes less"


def test_table_has_medians_intervals_and_entropies():
    rows = [Row("a", np.array([[1.0, 1], [2, 2], [9, 9]]), published=(1, 3))]
    table = Table("", "items", ("slow", "fast"), rows, has_entropy=True).to_dict()
    assert table["rows"][0]["low"] == [1, 1]
    assert table["rows"][0]["high"] == [9, 9]
    assert format_table(table)[1] == ["a", "2 / 2", "1 / 3", "1.000", "0.811"]
