import gzip
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import metadata

import httpx
import pytest
from helpers import ROOT, shop
from packaging.requirements import Requirement
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tabrail.modules.registry.releases import Releases
from tabrail.modules.support.files import Path

MOST_REQUESTS = 5000


def absent_from_the_serve_image():
    """The installed packages that deploy/serving/requirements.txt does not bring."""
    lines = (ROOT / "deploy/serving/requirements.txt").read_text().splitlines()
    wanted, brought = [Requirement(line) for line in lines if line[0] != "#"], {"tabrail"}
    for item in wanted:
        if (name := metadata.distribution(item.name).name) not in brought or item.extras:
            brought.add(name)
            for need in map(Requirement, metadata.requires(name) or []):
                extras = [{"extra": extra} for extra in ["", *item.extras]]
                wanted += [need] * (not need.marker or any(map(need.marker.evaluate, extras)))
    owners = metadata.packages_distributions()
    return [module for module, names in owners.items() if not brought & set(names)]


@pytest.fixture(scope="module")
def server(pushed, tmp_path_factory):
    workspace = shutil.copytree(
        pushed.config.workspace, tmp_path_factory.mktemp("serve") / "workspace"
    )
    absent = absent_from_the_serve_image()
    assert {"tfx", "apache_beam", "ml_metadata"} <= set(absent)
    start = f"import sys; sys.modules |= dict.fromkeys({absent}); import tabrail.pipeline.cli as c"
    options = "--port", "0", "--workspace", workspace
    command = [sys.executable, "-c", f"{start}; c.main()", "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\S+", process.stderr.readline())[0]
            yield url, Releases(Path(workspace))
        finally:
            process.terminate()


def test_status_and_metadata(server):
    url, _ = server
    assert httpx.get(url).json()["model_version_status"][0]["state"] == "AVAILABLE"
    inputs = httpx.get(f"{url}/metadata").json()["metadata"]["signature_def"]["signature_def"][
        "serving_default"
    ]["inputs"]
    assert inputs["net pay, yearly"]["dtype"] == "DT_DOUBLE"
    assert inputs["class"]["dtype"] == "DT_STRING"
    assert [
        httpx.get(other).status_code
        for other in (f"{url}x", f"{url}/versions/9", f"{url}/versions/1")
    ] == [404, 404, 200]
    assert httpx.get(url, headers={"host": "rebound.example"}).status_code == 400


def test_rows_and_columns_get_what_predict_gives(server, pushed):
    rows = shop(300, seed=2).astype(object)
    rows.loc[0, ["net pay, yearly", "class", "day", "tract"]] = [
        " 3,100.50 ",
        " FRIST",
        "9 March 2024",
        "17031081402",
    ]
    rows.loc[1, ["net pay, yearly", "class", "day"]] = ["NA", "?", None]
    rows = rows.where(rows.notna(), None)
    expected = pushed.predict(rows)
    sparse = [
        {k.upper(): v for k, v in row.items() if v is not None} for row in rows.to_dict("records")
    ]
    by_row = httpx.post(f"{server[0]}:predict", json={"instances": sparse[:9]}).json()[
        "predictions"
    ]
    assert [row["probabilities"][1] for row in by_row] == pytest.approx(
        list(expected.probability_Yes[:9]), abs=1e-6
    )
    by_column = httpx.post(f"{server[0]}:predict", json={"inputs": rows.to_dict("list")}).json()[
        "outputs"
    ]
    assert by_column["prediction"] == list(expected.prediction)
    assert by_column["classes"][0] == [
        "No",
        "Yes",
    ]


@pytest.mark.parametrize(
    "body, status, cause",
    [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        ("{}", 400, "instances"),
        ('{"instances": [1]}', 400, "objects"),
        ('{"instances": []}', 400, "1 to 10,000"),
        ('{"instances": [' + "{}," * 10_000 + "{}]}", 400, "1 to 10,000"),
        ('{"instances": [{"tract": "twelve"}]}', 400, "twelve"),
        ('{"instances": [{"tract": [1]}]}', 400, "tract"),
        ('{"instances": [{"tract": 1' + "0" * 400 + "}]}", 400, "tract"),
        ('{"instances": [{"class": "\\ud800"}]}', 400, "not JSON"),
        (b'{"instances": [{"class": "\xed\xa0\x80"}]}', 400, "not JSON"),
        ('{"instances": [{"trakt": 1}]}', 400, 'Did you mean "tract"'),
        ('{"inputs": {"tract": [1], "day": []}}', 400, "equally long"),
        (" " * 9_000_000, 413, "limit"),
    ],
    ids=range(14),
)
def test_a_bad_request_is_told_its_cause(server, body, status, cause):
    answer = httpx.post(f"{server[0]}:predict", content=body)
    assert answer.status_code == status
    assert cause in answer.json()["error"]


def test_a_push_and_a_rollback_fail_no_request_of_sixteen_clients(server, pushed):
    (url, releases), done = server, threading.Event()

    def client(number):
        row, codes = {"tract": "twelve" if number == 0 else 17031081401}, set()
        with httpx.Client(timeout=60) as session:
            for _ in range(MOST_REQUESTS):
                codes.add(session.post(f"{url}:predict", json={"instances": [row]}).status_code)
                if done.wait(0.01):
                    break
        return codes

    def wait_for(version):
        for _ in range(600):
            if httpx.get(url).json()["model_version_status"][0]["version"] == version:
                return
            time.sleep(0.1)
        raise AssertionError(f"version {version} never came into service")

    with ThreadPoolExecutor(17) as pool:
        answers = pool.map(client, range(17))
        try:
            releases.publish(
                releases.release(1).model_copy(update={"version": 2}),
                Path(pushed.model),
                Path(pushed.uri("Trainer", "model")),
            )
            wait_for("2")
            releases.roll_back(None)
            wait_for("1")
        finally:
            done.set()
    assert list(answers) == [{400}] + [{200}] * 16  # A bad request spoils no batch.


def test_a_date_may_come_as_seconds_and_a_body_may_be_gzipped(server):
    url = f"{server[0]}:predict"
    packed = gzip.compress(b'{"instances": [{"day": 1709337600}]}')
    found = httpx.post(url, content=packed, headers={"Content-Encoding": "gzip"})
    assert found.json() == httpx.post(url, json={"instances": [{"day": "2024-03-02"}]}).json()


def test_a_small_gzip_that_unpacks_past_the_limit_is_refused(server):
    packed, headers = gzip.compress(bytes(20 << 20)), {"Content-Encoding": "gzip"}
    assert httpx.post(f"{server[0]}:predict", content=packed, headers=headers).status_code == 413


def test_beyond_its_capacity_a_route_answers_503_and_the_other_goes_on(server):
    url, row = httpx.URL(server[0]), {"instances": [{"class": "first"}]}
    head = f"POST {url.path}:explain HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(32):
            stack.enter_context(socket.create_connection((url.host, url.port))).send(head.encode())
        assert httpx.post(f"{url}:predict", json=row).status_code == 200
        assert httpx.post(f"{url}:explain", json=row).status_code == 503
    httpx.get(url)  # By its answer, the server has seen the others hang up.
    assert httpx.post(f"{url}:explain", json=row, timeout=60).status_code == 200


def test_the_export_computes_on_the_processor_even_beside_a_gpu(server):
    graph = SavedModel.FromString((server[1].model(1) / "saved_model.pb").read_bytes())
    functions = graph.meta_graphs[0].graph_def.library.function
    products = [node for own in functions for node in own.node_def if "MatMul" in node.op]
    assert {node.device for node in products} == {"/device:CPU:0"}
