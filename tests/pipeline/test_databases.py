import json
import logging
import os
import subprocess
import uuid

import pandas as pd
import pytest
from helpers import QUICK, executed, plain, tabrail

from tabrail.modules.errors import InputError
from tabrail.modules.settings.config import PASSWORD_VARIABLE
from tabrail.pipeline import Config, lineage, run
from tabrail.pipeline.lineage import upkeep


@pytest.mark.parametrize("database", ["mariadb", "mysql", "postgresql"], indirect=True)
def test_a_database_server_holds_the_cache_and_the_lineage(database, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "absl")
    frame = plain().rename(columns={"a": "Größe 😀 'a' \\"})
    unused = {uuid.uuid4().hex: 1 for _ in range(300)}  # Too long for one indexed property.
    frame = frame.join(pd.DataFrame(unused, frame.index))
    config = Config(
        label="y",
        workspace=tmp_path,
        metadata=database,
        slices=["Größe 😀 'a' \\"],
        drop=list(unused),
        **QUICK,
    )
    assert run(frame, config).status == "pushed"
    assert executed(run(frame, config)) == set()
    assert upkeep.roll_back(config, 1) == (1, [])
    assert lineage(config)["steps"][0]["step"] == "Pusher"
    assert not (tmp_path / "metadata.sqlite").exists()
    assert len(json.loads(tabrail("runs", "--json", "--workspace", tmp_path).stdout)["runs"]) == 2

    password = os.environ[PASSWORD_VARIABLE]
    assert password not in caplog.text
    assert subprocess.run(["grep", "-rlF", password, tmp_path]).returncode == 1
    monkeypatch.setenv(PASSWORD_VARIABLE, "wrong secret's")
    with pytest.raises(InputError, match=PASSWORD_VARIABLE) as refusal:
        run(frame, config)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_a_missing_login_plugin_is_named(database, tmp_path):
    plain().to_csv(tmp_path / "rows.csv", index=False)
    words = "run", "rows.csv", "--label=y", f"--set=metadata={database}"
    done = tabrail(*words, cwd=tmp_path, env=os.environ | {"MARIADB_PLUGIN_DIR": str(tmp_path)})
    assert done.returncode == 2
    assert "caching_sha2_password" in done.stderr
