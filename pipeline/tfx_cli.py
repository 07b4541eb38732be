"""The body of the pipeline file that the `tfx` CLI runs."""

import sys
from pathlib import Path


def main(pipeline_file: str, name: str) -> None:
    """Uses the tabrail.yaml beside `pipeline_file`."""
    path = Path(pipeline_file).resolve()
    config_file = str(path.with_name("tabrail.yaml"))
    runners = {"beam.beam_dag_runner": "BeamDagRunner", "local.local_dag_runner": "LocalDagRunner"}
    for module, runner_name in runners.items():
        runner = getattr(sys.modules.get(f"tfx.orchestration.{module}"), runner_name, None)
        # To create, update or compile, the CLI wraps its engine's runner and waits for one call.
        if runner and hasattr(runner.run, "__wrapped__"):
            import click

            from .config import load_config
            from .graph import build_pipeline

            # The CLI would save the path as it was typed, and lose the file in another folder.
            click.get_current_context().obj.flags_dict["pipeline_dsl_path"] = str(path)
            runner().run(build_pipeline(load_config(config_file), name))
            return
    from . import cli

    sys.argv[1:] = ["run", "--config", config_file]
    cli.main()
