"""One figure of merit for an evaluation of any shipped task."""


def get_score(result):
    """Return blue's share of all episodes if the task has winners, and the mean total otherwise."""
    if result["wins"]:
        return result["wins"]["blue"] / result["episodes"]
    return result["total"]
