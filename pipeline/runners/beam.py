"""Runs the pipeline on BeamDagRunner, with progress by step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...components.tfx_internals import run_nodes
from ...modules.settings.config import Config
from ...modules.support.logs import progress
from ..graph import build_pipeline
from ..lineage.store import find_pipeline_name


def run_on_beam(config: Config, run_id: str) -> None:
    failures: list[Exception] = []  # Beam rewrites the errors that pass through it.

    @contextmanager
    def watched(node: str) -> Iterator[None]:
        started = time.perf_counter()
        progress.info(node, extra={"passing": True, "terminal_only": True})
        try:
            yield
        except Exception as error:
            failures.append(error)
            raise
        progress.info(f"{node:<17}{time.perf_counter() - started:6.1f} s")

    try:
        run_nodes(build_pipeline(config, find_pipeline_name(config)), run_id, watched)
    except Exception as rewritten:
        error = [*failures, rewritten][0]
        raise error from error.__cause__
