"""Times the same fresh run through each interface, imports aside.

    python benchmarks/interfaces.py sales.csv churned postgresql://user@localhost:5432

The Kubeflow steps need a database server, so all runs record into new databases on it.
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from tabrail.pipeline import Config, create_pipeline
from tabrail.pipeline.lineage.runs import find_run

BIN = Path(sys.executable).parent
NOTEBOOK = """
from tabrail.pipeline import create_pipeline, interactive_context, load_config
config = load_config("tabrail.yaml")
context, steps = interactive_context(config), create_pipeline(config).components
import time; started = time.perf_counter()
for step in steps: context.run(step)
print(time.perf_counter() - started)
"""
KUBEFLOW_STEP = """
import sys, time
from tabrail.pipeline.runners.kubeflow.step import run_step
node, config, data, label = sys.argv[1:]
started = time.perf_counter()
run_step(node, config, "timed", data, label, 0, 0, [])
print(time.perf_counter() - started)
"""


def call(*command: object) -> str:
    path = {"PATH": f"{BIN}:{os.environ['PATH']}", "BEAM_HOME": os.getcwd()}
    done = subprocess.run(command, env=os.environ | path, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout.splitlines()[-1] if done.stdout else ""


def command_line(config: Config) -> float:
    call("tabrail", "run")
    return sum(find_run(config).seconds.values())


def tfx(config: Config) -> float:
    Path("timed.py").write_text(
        "from tabrail.pipeline.tfx_cli import main\nmain(__file__, 'timed')"
    )
    call("tfx", "pipeline", "create", "--engine=beam", "--pipeline_path=timed.py")
    call("tfx", "run", "create", "--engine=beam", "--pipeline_name=timed")
    return sum(find_run(config).seconds.values())


def notebook(config: Config) -> float:
    return float(call("ipython", "-c", NOTEBOOK))


def kubeflow(config: Config) -> float:
    fixed = config.model_dump_json(exclude_defaults=True), config.data, config.label
    nodes = [step.id for step in create_pipeline(config).components]
    return sum(float(call("python", "-c", KUBEFLOW_STEP, node, *fixed)) for node in nodes)


def main() -> None:
    source, label, server = Path(sys.argv[1]).read_bytes(), *sys.argv[2:]
    for interface in command_line, tfx, notebook, kubeflow:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("rows.csv").write_bytes(source)
            config = Config(
                data=f"{folder}/rows.csv",
                label=label,
                workspace=f"{folder}/workspace",
                metadata=f"{server}/timed_{uuid.uuid4().hex}",
                kubeflow={"image": "unused", "mount_path": folder},
            )
            Path("tabrail.yaml").write_text(config.model_dump_json(exclude_defaults=True))
            started, steps = time.perf_counter(), interface(config)
            whole = time.perf_counter() - started
            print(f"{interface.__name__:14}{steps:6.1f} s in the steps, {whole:6.1f} s in all")


if __name__ == "__main__":
    main()
