"""What a task's pod runs. It quiets the libraries before they load."""

import logging
import os
from typing import Any

from ....modules.support.cpus import limit_library_threads
from ....modules.support.logs import progress


def main(**arguments: Any) -> None:
    progress.handlers = [logging.StreamHandler()]
    logging.root.setLevel(logging.WARNING)  # KFP turns INFO on, at which TFX prints whole protos.
    for name in "TF_CPP_MIN_LOG_LEVEL", "GLOG_minloglevel":
        os.environ.setdefault(name, "2")
    limit_library_threads()
    from .step import run_step

    run_step(**arguments)
