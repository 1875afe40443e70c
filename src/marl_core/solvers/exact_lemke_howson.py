"""The Lemke-Howson algorithm in rational arithmetic: slow, but free of rounding errors.

Ties in the ratio test are broken lexicographically, so it also terminates in degenerate games.
Each action of either player has a label. The row player's labels come first.
"""

from fractions import Fraction

from marl_core.utils.jit import Array

# One row for each basic label. A row has a coefficient for each label, then the right-hand side.
Tableau = dict[int, list[Fraction]]
INITIAL_LABEL = 0


def solve_nash_exactly(
    row_payoffs: Array, column_payoffs: Array, row_strategy: Array, column_strategy: Array
) -> None:
    """Write a Nash equilibrium into the strategies. Both payoff arrays are [rows, columns]."""
    row_count, column_count = row_payoffs.shape
    labels = (range(row_count), range(row_count, row_count + column_count))
    tableaux = (
        _build_tableau(column_payoffs.T, action_labels=labels[0], slack_labels=labels[1]),
        _build_tableau(row_payoffs, action_labels=labels[1], slack_labels=labels[0]),
    )
    # The label that leaves one player's basis enters the other's, until the initial one leaves.
    player_index = 0
    label = _pivot_tableau(tableaux[0], INITIAL_LABEL, slack_labels=labels[1])
    while label != INITIAL_LABEL:
        player_index = 1 - player_index
        label = _pivot_tableau(tableaux[player_index], label, labels[1 - player_index])
    row_strategy[:] = _extract_strategy(tableaux[0], labels[0])
    column_strategy[:] = _extract_strategy(tableaux[1], labels[1])


def _build_tableau(opponent_payoffs: Array, action_labels: range, slack_labels: range) -> Tableau:
    """Return the tableau of `opponent_payoffs @ x <= 1`, with all payoffs shifted to 1 or more."""
    shift = 1 - Fraction(opponent_payoffs.min())
    label_count = len(action_labels) + len(slack_labels)
    tableau = {}
    for slack_label, payoffs in zip(slack_labels, opponent_payoffs.tolist(), strict=True):
        row = [Fraction(0)] * label_count + [Fraction(1)]
        row[slack_label] = Fraction(1)
        for action_label, payoff in zip(action_labels, payoffs, strict=True):
            row[action_label] = Fraction(payoff) + shift
        tableau[slack_label] = row
    return tableau


def _pivot_tableau(tableau: Tableau, entering_label: int, slack_labels: range) -> int:
    """Bring `entering_label` into the basis, and return the label that leaves it."""

    def compute_ratios(label: int) -> list[Fraction]:
        row = tableau[label]
        return [row[column] / row[entering_label] for column in (-1, *slack_labels)]

    candidate_labels = [label for label, row in tableau.items() if row[entering_label] > 0]
    leaving_label = min(candidate_labels, key=compute_ratios)
    leaving_row = tableau.pop(leaving_label)
    pivot_row = [entry / leaving_row[entering_label] for entry in leaving_row]
    for label, row in tableau.items():
        tableau[label] = [
            entry - row[entering_label] * pivot_entry
            for entry, pivot_entry in zip(row, pivot_row, strict=True)
        ]
    tableau[entering_label] = pivot_row
    return leaving_label


def _extract_strategy(tableau: Tableau, action_labels: range) -> list[float]:
    """Return the probability of each of `action_labels`. A non-basic label has probability 0."""
    weights = [tableau[label][-1] if label in tableau else Fraction(0) for label in action_labels]
    total = sum(weights)
    return [float(weight / total) for weight in weights]
