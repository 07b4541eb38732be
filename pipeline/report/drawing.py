"""Draws Vega-Lite charts in a process of its own, which runs this file.

The engine takes half a second to start, and holds Python's lock all the while.
"""

import json
import subprocess
import sys
import threading

_lock = threading.Lock()
_engine: subprocess.Popen | None = None


def warm_up() -> subprocess.Popen:
    """Starts the engine while other work goes on. It ends with this process."""
    global _engine
    if not _engine or _engine.poll() is not None:
        command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
        # In a session of its own, Ctrl-C in a notebook does not end it.
        _engine = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            text=True,
            bufsize=1,
            start_new_session=True,
        )
    return _engine


def as_svg(spec: str) -> str:
    """Draws a chart, whose `spec` is one line of JSON."""
    with _lock:
        engine = warm_up()
        assert engine.stdout
        try:
            print(spec, file=engine.stdin)
            return json.loads(engine.stdout.readline())
        except BaseException:  # Or the next chart would get this one's drawing.
            engine.kill()
            engine.wait()
            raise


if __name__ == "__main__":
    import vl_convert

    vl_convert.vegalite_to_svg({"mark": "point"})
    for line in sys.stdin:
        print(json.dumps(vl_convert.vegalite_to_svg(line, allowed_base_urls=[])), flush=True)
