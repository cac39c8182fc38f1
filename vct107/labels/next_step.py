"""Say what to do once a view of the annotation page has no more work."""

from vct107.labels.verdict import FrozenModel


class NextStep(FrozenModel):
    """Hold what a finished view says, and the command to run now, if there is one."""

    heading: str
    text: str
    command: str | None = None
