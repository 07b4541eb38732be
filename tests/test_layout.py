import re

import pytest
from helpers import ROOT


@pytest.mark.parametrize(
    "folder, banned",
    [("modules", r"tfx\b|\.+(components|pipeline)\b"), ("components", r"\.+pipeline\b")],
)
def test_imports_point_down(folder, banned):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert not [
        path
        for path in files
        if re.search(rf"^\s*(from|import) (tabrail|{banned})", path.read_text(), re.M)
    ]
