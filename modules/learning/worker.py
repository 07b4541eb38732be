"""Fits in a child process, since a process cannot change its Keras backend or CPU devices."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from ..errors import InputError
from ..settings.learning import TrainingSettings
from ..support.cuda import preload_libraries
from .fitting import Epoch, fit
from .job import Job


def fit_anywhere(job: Job, report: Callable[[Epoch], int]) -> None:
    """Like `fit`, in whichever process can give the job its backend and devices."""
    settings = job.training
    backend = settings.backend or ("jax" if settings.accelerator == "tpu" else "tensorflow")
    if backend == "tensorflow" and _cpus(settings) == 1:
        fit(job, report)
        return
    ours, theirs = Pipe()
    environment = os.environ | {
        "KERAS_BACKEND": backend,
        "JAX_NUM_CPU_DEVICES": str(_cpus(settings)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    code = f"import gc; gc.disable(); import {__name__} as worker; worker.serve({theirs.fileno()})"
    command = [sys.executable, "-c", code]  # Collecting garbage would slow its imports.
    with ours, subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]) as child:
        theirs.close()
        try:
            ours.send(job)
            while (message := ours.recv()) is not None:
                if isinstance(message, InputError):
                    raise message
                ours.send(report(message))
        except (EOFError, ConnectionError):
            raise RuntimeError(f"The training process ended with status {child.wait()}.") from None
        finally:
            child.kill()


def _cpus(settings: TrainingSettings) -> int:
    return (settings.devices or 1) if settings.accelerator == "cpu" else 1


def serve(descriptor: int) -> None:
    """The child's side."""
    import tensorflow as tf

    gc.freeze()
    gc.enable()
    preload_libraries()
    parent = Connection(descriptor)
    job = parent.recv()
    parts = [tf.config.LogicalDeviceConfiguration()] * _cpus(job.training)
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)

    def report(epoch: Epoch) -> int:
        parent.send(epoch)
        return parent.recv()

    try:
        fit(job, report)
    except InputError as error:
        parent.send(error)
    else:
        parent.send(None)
