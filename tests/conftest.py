import gc
import json
import os
import subprocess
import threading
import uuid
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import QUICK, shop

from tabrail.components import infra_validator
from tabrail.modules.model.query_signatures import query
from tabrail.pipeline import Config, api, run

gc.set_threshold(1_000_000, 10, 10)


def pytest_collection_finish():
    gc.freeze()  # As the command line does. Or each collection would walk through all of TFX.


def pytest_addoption(parser):
    parser.addoption(
        "--all", action="store_true", help="also run the tests that start other programs"
    )
    parser.addoption("--cluster-config", help="the tabrail.yaml of a Kubeflow installation to test")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name == "cluster" and not config.getoption("--cluster-config"):
            item.add_marker(pytest.mark.skip("it needs a cluster: `make test-cluster` runs it"))
        if item.get_closest_marker("system") and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip("a system test: .ci/run runs it, with --all"))


@pytest.fixture(autouse=True)
def signatures_queried_here(monkeypatch):
    """Spares a run the import of TensorFlow in a fresh process. Shared fixtures still make one."""

    def ask(request):
        return subprocess.CompletedProcess([], 0, query(request))

    monkeypatch.setattr(infra_validator, "ask", ask)
    monkeypatch.setattr(api, "start_process_early", nullcontext)


@pytest.fixture(scope="session")
def pushed(tmp_path_factory):
    """A first run on a table with every kind of column. Tests must not change its workspace."""
    folder = tmp_path_factory.mktemp("pushed")
    shop().to_csv(folder / "shop.csv", index=False)
    config = Config(
        data=folder / "shop.csv",
        label="bought",
        workspace=folder / "workspace",
        protected=["group"],
        slices=["class", ["class", "group"]],
        replace={"class": {"frist": "first"}},
        **QUICK,
    )
    result = run(config, show_progress=False)
    assert result.status == "pushed", result.reasons
    return result


@pytest.fixture
def database(request):
    """The URL of a new database on the `mariadb`, `mysql` or `postgresql` server."""
    server = os.environ.get(f"TABRAIL_TEST_{request.param.upper()}")
    if not server:
        pytest.skip(f"no {request.param} server: .ci/run starts one")
    return f"{server}/test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def inbox(monkeypatch):
    """The notifications that are sent."""
    messages = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if self.path == "/broken" else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TABRAIL_NOTIFY", f"json://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield messages
        server.shutdown()
