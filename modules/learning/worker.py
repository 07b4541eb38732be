"""Fits in a child process, since a process cannot change its Keras backend or CPU devices."""

import gc
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from ..errors import InputError, TrainingError
from ..settings.learning import TrainingSettings
from ..support.cuda import preload_libraries
from .job import Job
from .rows import Rows
from .training_loop import Fitter, OnEpoch


class RemoteFitter:
    """Passes each call on to the `Fitter` of a child process."""

    def __init__(self, job: Job, connection: Connection, child: subprocess.Popen) -> None:
        self._job, self._connection, self._child = job, connection, child

    def fit(self, on_epoch: OnEpoch) -> None:
        self._call(on_epoch, self._job, ("fit",))

    def refit(self, on_epoch: OnEpoch, more: Sequence[Rows], length: float) -> None:
        self._call(on_epoch, ("refit", more, length))

    def _call(self, on_epoch: OnEpoch, *messages: object) -> None:
        try:
            for message in messages:
                self._connection.send(message)
            while (reply := self._connection.recv()) is not None:
                if isinstance(reply, Exception):
                    raise reply
                on_epoch(reply)
        except (EOFError, ConnectionError):
            status = self._child.wait()
            raise TrainingError(f"The training process ended with status {status}.") from None


@contextmanager
def open_fitter(job: Job) -> Iterator[Fitter | RemoteFitter]:
    """Gives a fitter in whichever process can give the job its backend and devices."""
    settings, backend = job.training, job.training.chosen_backend
    if backend == "tensorflow" and _count_cpu_devices(settings) == 1:
        yield Fitter(job)
        return
    if backend == "jax" and not importlib.util.find_spec("jax"):
        raise InputError(
            "Training on JAX needs the extra tabrail[jax]. In a checkout, run `make setup`."
        )
    ours, theirs = Pipe()
    environment = os.environ | {
        "KERAS_BACKEND": backend,
        "JAX_NUM_CPU_DEVICES": str(_count_cpu_devices(settings)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    code = f"import gc; gc.disable(); import {__name__} as worker; worker.serve({theirs.fileno()})"
    command = [sys.executable, "-c", code]  # Collecting garbage would slow its imports.
    with ours, subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]) as child:
        theirs.close()
        try:
            yield RemoteFitter(job, ours, child)
        finally:
            child.kill()


def _count_cpu_devices(settings: TrainingSettings) -> int:
    return (settings.devices or 1) if settings.accelerator == "cpu" else 1


def serve(descriptor: int) -> None:
    """Runs in the child: takes the job, then carries out calls until the parent ends it."""
    import tensorflow as tf

    gc.freeze()
    gc.enable()
    preload_libraries()
    parent = Connection(descriptor)
    job, fitter = parent.recv(), None
    parts = [tf.config.LogicalDeviceConfiguration()] * _count_cpu_devices(job.training)
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    while True:
        method, *arguments = parent.recv()
        try:
            fitter = fitter or Fitter(job)
            getattr(fitter, method)(parent.send, *arguments)
        except InputError as error:
            parent.send(error)
        else:
            parent.send(None)
