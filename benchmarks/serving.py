"""Times `tabrail serve` on loopback: one client's latency, then 16 clients for five seconds.

python benchmarks/serving.py workspace-example data/adult.csv.gz [--log FOLDER]
"""

import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TABRAIL = Path(sys.executable).with_name("tabrail")


def client(port: int, body: bytes, seconds: float) -> list[float]:
    connection, waits, end = (
        http.client.HTTPConnection("127.0.0.1", port),
        [],
        time.perf_counter() + seconds,
    )
    while (started := time.perf_counter()) < end:
        connection.request("POST", "/v1/models/tabrail:predict", body)
        response = connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        waits.append(time.perf_counter() - started)
    return waits


def main() -> None:
    workspace, data, *options = sys.argv[1:]
    row = json.loads(subprocess.check_output([TABRAIL, "inspect", data, "--json"]))["head"][0]
    body = json.dumps({"instances": [row]}).encode()
    command = [TABRAIL, "serve", "--port", "0", "--workspace", workspace, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
            print(f"one client: median {1000 * statistics.median(client(port, body, 3)):.2f} ms")
            with ThreadPoolExecutor(16) as pool:
                waits = sum(pool.map(lambda _: client(port, body, 5), range(16)), [])
            print(f"16 clients: {len(waits) / 5:,.0f} requests a second")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
