"""Lines for the person who is waiting. Library noise goes elsewhere."""

import logging

progress = logging.getLogger("tabrail.progress")


def log_to_stderr() -> None:
    """For a process whose whole output is a log, such as a pod."""
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    progress.propagate = False
