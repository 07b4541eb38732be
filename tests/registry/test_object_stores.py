"""Data, workspace and predictions on a real S3 server, and on an emulator of Google's store.

`make test-stores` starts both.
"""

import ctypes
import gzip
import json
import multiprocessing
import os
import signal
import uuid

import pandas as pd
import pytest
from botocore.session import Session
from helpers import QUICK, TREES, executed, plain, tabrail
from tfx.dsl.io import fileio
from tfx.proto.pusher_pb2 import PushDestination

from tabrail import components
from tabrail.modules import reading
from tabrail.modules.model.card import GRAPH
from tabrail.modules.registry.pushing import push
from tabrail.modules.registry.releases import Release
from tabrail.modules.registry.workspace import Workspace
from tabrail.modules.support import files, locks
from tabrail.pipeline import Config, lineage, run
from tabrail.pipeline.lineage import upkeep

BUCKET = os.environ.get("TABRAIL_TEST_S3")
pytestmark = pytest.mark.skipif(
    not BUCKET, reason="no object stores: `make test-stores` starts them"
)
SPAWN = multiprocessing.get_context("forkserver")
SPAWN.set_forkserver_preload([__name__])


ON_BOTH = pytest.mark.parametrize("folder", ["S3", "GS"], indirect=True)


@pytest.fixture
def folder(request):
    bucket = os.environ[f"TABRAIL_TEST_{getattr(request, 'param', 'S3')}"]
    return files.Path(f"{bucket}/{uuid.uuid4().hex[:8]}")


@ON_BOTH
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_runs_predictions_and_upkeep_need_no_local_folder(folder, database):
    config = Config(
        data=f"{folder}/in", label="y", workspace=f"{folder}/w", metadata=database, **QUICK
    )
    files.write(folder / "in/1.csv", plain(1000).to_csv(index=False))
    first = run(config)
    assert (first.status, executed(run(config))) == ("pushed", set())
    files.write(folder / "in/2.csv", plain(2000, seed=1).to_csv(index=False))
    assert run(config).evaluation.baseline_version == 1
    assert [file["path"] for file in lineage(config)["files"]] == [
        f"{folder}/in/{number}.csv" for number in (1, 2)
    ]
    assert upkeep.roll_back(config, None) == (1, [2])

    where = "--workspace", config.workspace
    done = tabrail("predict", f"{folder}/in/1.csv", "--output", f"{folder}/out.csv", *where)
    assert done.returncode == 0, done.stderr
    with (folder / "out.csv").open("rb") as written:
        answers = pd.read_csv(written)
    assert (answers.prediction == first.predict(plain(1000)).prediction).all()
    files.write(folder / "in/3.csv", plain(500, seed=2).eval("a = a * 100").to_csv(index=False))
    assert tabrail("check", f"{folder}/in/3.csv", *where).returncode == 3
    assert run(config).status == "invalid_data"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_model_with_its_own_threshold_is_held_promoted_and_evaluated(folder, database):
    given = {"release": {"approval": "manual"}, "decision": {"min_precision": 0.95}, **TREES}
    config = Config(
        data=f"{folder}/1.csv", label="y", workspace=f"{folder}/w", metadata=database, **given
    )
    for seed in 1, 2:
        files.write(folder / f"{seed}.csv", plain(3000, seed).to_csv(index=False))
    assert run(config).status == "held"
    assert not Workspace(config).releases.versions()
    assert upkeep.promote(config, None) == 1
    assert run(config).status == "up_to_date"
    done = tabrail("evaluate", folder / "2.csv", "--json", "--workspace", config.workspace)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["metrics"]["precision"] >= 0.95


def copy_on_push(steps, config):
    """This extension has the stock Pusher copy each version to a second folder."""
    inputs = steps["Pusher"].inputs
    steps["Pusher"] = components.Pusher(
        *(inputs[name] for name in ("model", "model_blessing", "infra_blessing")),
        push_destination=PushDestination(filesystem={"base_directory": f"{config.workspace}-copy"}),
        config=config,
    )


def configure(folder, database, **more):
    files.write(folder / "1.csv", plain(1000).to_csv(index=False))
    paths = {"data": f"{folder}/1.csv", "workspace": f"{folder}/w"}
    return Config(label="y", metadata=database, **paths, **TREES, **more)


@ON_BOTH
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_the_stock_pusher_copies_a_version_to_its_destination(folder, database):
    result = run(configure(folder, database, extend=f"{__name__}.copy_on_push"))
    (copy,) = fileio.glob(f"{folder}/w-copy/*/{GRAPH}")
    assert files.Path(copy).read_bytes() == (files.Path(result.model) / GRAPH).read_bytes()


@pytest.mark.parametrize("folder", ["GS"], indirect=True)
def test_an_object_that_is_stored_gzipped_is_read_whole(folder):
    path, text = folder / "rows.csv", plain(50_000).to_csv(index=False)
    stored = {"fixed_key_metadata": {"content_encoding": "gzip"}}
    path.fs.pipe_file(path.path, gzip.compress(text.encode()), **stored)
    assert reading.inspect(str(path), Config().input, [], [])["rows"] == 50_000


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_rollback_that_may_not_delete_fails_and_can_be_finished_later(folder, database):
    config, bucket = configure(folder, database), folder.path.partition("/")[0]
    assert [run(config, seed=seed).version for seed in (0, 1)] == [1, 2]
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObject"}
    denial["Resource"] = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    client, policy = Session().create_client("s3"), {"Version": "2012-10-17", "Statement": [denial]}
    client.put_bucket_policy(Bucket=bucket, Policy=json.dumps(policy))
    refused = tabrail("rollback", "--workspace", config.workspace)
    client.delete_bucket_policy(Bucket=bucket)
    assert refused.returncode == 1
    assert "Allow deleting" in refused.stderr
    assert upkeep.roll_back(config, None) == (1, [2])


def pusher(root, source, name, baseline, writes=None, start=None):
    """Pushes the first release of `source`. After `writes` objects, it is killed."""
    locks.LEASE_SECONDS, write, left = 1.5, files.write, iter(range(writes or 10**6))

    def write_or_die(path, content):
        if next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        write(path, content)

    files.write = write_or_die
    release = Release(version=0, digest=name, run_id=name, model_id=0, model_uri="")
    workspace = Workspace(Config(workspace=root))
    if start:
        start.wait()
    outcome, _ = push(workspace, release, *map(files.Path, source), baseline)
    write(files.Path(root) / "outcomes" / name, outcome)


@pytest.fixture
def source(pushed):
    releases = Workspace(pushed.config).releases
    description = next(releases.root.glob("artifacts/Trainer/model/**/table.json")).parent
    return str(releases.model(1)), str(description)


def finished(*processes):
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_of_racing_pushers_with_one_baseline_only_one_pushes(folder, source):
    for baseline in range(2):
        start, names = SPAWN.Barrier(4), [f"{baseline}-{n}" for n in range(4)]
        arguments = [(str(folder), source, name, baseline, None, start) for name in names]
        assert finished(*(SPAWN.Process(target=pusher, args=a) for a in arguments)) == [0] * 4
        outcomes = {name: (folder / "outcomes" / name).read_text() for name in names}
        assert sorted(outcomes.values()) == ["overtaken"] * 3 + ["pushed"]
        current = Workspace(Config(workspace=str(folder))).releases.current()
        assert (current.version, outcomes[current.digest]) == (baseline + 1, "pushed")


def loads_as_in_tensorflow_serving(folder):
    """By the C++ loader that it uses."""
    import tensorflow as tf

    c = ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_cc.so.2")

    def new(kind):
        (make := c[f"TF_New{kind}"]).restype = ctypes.c_void_p
        return ctypes.c_void_p(make())

    tags, status = (ctypes.c_char_p * 1)(b"serve"), new("Status")
    c.TF_LoadSessionFromSavedModel(
        new("SessionOptions"), None, bytes(folder), tags, 1, new("Graph"), None, status
    )
    return c.TF_GetCode(status) == 0


def test_a_killed_pusher_leaves_only_versions_that_load_and_a_lock_that_expires(
    folder, source, tmp_path
):
    from tabrail.modules.model.predictor import Predictor

    assert not loads_as_in_tensorflow_serving(tmp_path)
    seen = set()
    for writes in range(2, 100, 2):
        root = f"{folder}/{writes}"
        [code] = finished(SPAWN.Process(target=pusher, args=(root, source, "a", 0, writes)))
        releases = Workspace(Config(workspace=root)).releases
        if not releases.serving.exists():
            seen.add("nothing")
            continue
        files.copy(releases.serving / "1", local := files.Path(tmp_path / str(writes)))
        assert loads_as_in_tensorflow_serving(local)
        assert releases.card(1).label.name == "bought"
        if code == 0:
            break
        seen.add("a part")
        assert finished(SPAWN.Process(target=pusher, args=(root, source, "b", 1))) == [0]
        assert releases.versions() == [1, 2]
        assert not releases.versions(releases.root / ".pushing")
    assert seen == {"nothing", "a part"}
    assert (releases.serving / "1" / GRAPH).read_bytes() == (
        files.Path(source[0]) / GRAPH
    ).read_bytes()
    assert Predictor(str(releases.model(1))).card == releases.card(1)


def test_a_holder_that_stalls_past_its_lease_is_told(folder, monkeypatch):
    with locks.hold_lock(folder / "lock", lambda: None) as confirm:
        confirm()
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)  # The holder renews after five seconds.
        with (
            locks.hold_lock(folder / "lock", lambda: None),
            pytest.raises(RuntimeError, match="expired"),
        ):
            confirm()
    assert not locks.is_locked(folder / "lock")
