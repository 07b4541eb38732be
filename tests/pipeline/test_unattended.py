"""What a pipeline needs to be left alone: configs, notifications, scratch folders and quotas."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import TREES, plain

from tabrail.modules.support import cpus, scratch
from tabrail.pipeline import Config, InputError, load, load_config, run


def test_a_later_config_overrides_an_earlier_one_key_by_key(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE", "prod: {x}")
    (tmp_path / "live").mkdir()
    (tmp_path / "base.yaml").write_text("data: rows.csv\nmodel: {kind: trees, trees: 5}\n")
    (tmp_path / "live/more.yaml").write_text("model: {trees: 9}\nlabel: ${STAGE} $${A}\n")
    config = load_config([tmp_path / "base.yaml", tmp_path / "live/more.yaml"])
    assert (config.model.kind, config.model.trees) == ("trees", 9)
    assert config.label == "prod: {x} ${A}"
    assert (config.data, config.workspace) == (f"{tmp_path}/rows.csv", f"{tmp_path}/workspace")


def test_an_unset_variable_is_an_error(tmp_path):
    (tmp_path / "base.yaml").write_text("data: ${NO_SUCH_FOLDER}/rows.csv\n")
    with pytest.raises(InputError, match="NO_SUCH_FOLDER"):
        load_config(tmp_path / "base.yaml")


def leaking():
    return plain().assign(outcome=lambda f: f.y.map({0: "secret no", 1: "secret yes"}))


def test_a_stop_is_sent_with_its_report_and_without_cells(tmp_path, inbox):
    result = run(leaking(), label="y", workspace=tmp_path)
    (message,) = inbox
    assert message["title"] == "tabrail: invalid data"
    assert 'label_leak failed on "outcome"' in message["message"]
    assert result.report in message["message"]
    assert "secret" not in message["message"]


def test_an_error_is_sent_without_its_text(tmp_path, inbox):
    with pytest.raises(InputError):
        run(tmp_path / "secret.csv", label="y", workspace=tmp_path)
    assert "InputError" in inbox[0]["message"]
    assert "secret" not in inbox[0]["message"]


def test_only_the_listed_statuses_are_sent(tmp_path, inbox):
    run(leaking(), label="y", workspace=tmp_path, notify=["pushed"])
    assert inbox == []


def test_a_failure_to_send_does_not_fail_the_run(tmp_path, inbox, monkeypatch):
    monkeypatch.setenv("TABRAIL_NOTIFY", f"{os.environ['TABRAIL_NOTIFY']}/broken")
    assert run(leaking(), label="y", workspace=tmp_path).status == "invalid_data"
    assert len(inbox) == 1


def test_a_row_without_a_required_cell_gets_no_answer(tmp_path):
    run(plain(), Config(label="y", workspace=tmp_path, columns={"a": {"required": True}}, **TREES))
    rows = plain(5)
    assert len(load(tmp_path).predict(rows.assign(b=None))) == 5
    with pytest.raises(InputError, match='"a" is required'):
        load(tmp_path).predict(rows.assign(a=rows.a.mask(rows.index == 3)))


HOLD = """
import signal, sys, time
from tabrail.modules.support import scratch
from tabrail.pipeline import cli
signal.signal(signal.SIGTERM, cli._terminate)
print(scratch.create_folder(), flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_scratch_folder_goes_with_its_process_or_with_the_next_sweep(number):
    with subprocess.Popen([sys.executable, "-c", HOLD], stdout=subprocess.PIPE, text=True) as child:
        folder = child.stdout.readline().strip()
        with scratch.scratch_folder():
            assert os.path.isdir(folder)
        child.send_signal(number)
    if number == signal.SIGKILL:
        scratch.remove_folder(scratch.create_folder())
    assert not os.path.exists(folder)


@pytest.mark.parametrize(("quota", "count"), [("150000 100000", 2), ("max 100000", 64)])
def test_threads_follow_the_quota(tmp_path, monkeypatch, quota, count):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(cpus, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert cpus.count_cpus() == count
