"""Coverage-guided fuzzing of the reader. Anything but a result or an InputError is a fault.

pip install atheris
mkdir corpus && python tools/fuzz_reader.py corpus tests/inputs -max_total_time=3600 -timeout=20
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tabrail"]):
    from tabrail.modules.errors import InputError
    from tabrail.modules.reading import InputSettings, inspect

FOLDER = tempfile.TemporaryDirectory()


def read(content: bytes) -> None:
    (path := Path(FOLDER.name, "data.csv")).write_bytes(content)
    with suppress(InputError):
        json.dumps(inspect(str(path), InputSettings()), allow_nan=False)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
