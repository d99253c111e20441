"""Visits pages of the configured store, in a process of its own, and writes their costs to a file."""

import json
import statistics
import sys
import time
from pathlib import Path

import pytest
from botocore.endpoint import Endpoint
from fastapi.testclient import TestClient

from tests.pages.app import without_login

DELAY = 0.03


class Network:
    """Counts the requests to S3 and the bytes of their answers, and can delay them."""

    def __init__(self):
        self.sizes, self.delay, send = [], 0, Endpoint._send

        def counted(endpoint, request):
            time.sleep(self.delay)
            answer = send(endpoint, request)
            self.sizes.append(int(answer.headers.get("Content-Length") or len(answer.content)))
            return answer

        Endpoint._send = counted


def visit(client, network, address, delay=0):
    network.sizes, network.delay = [], delay
    start, cpu = time.perf_counter(), time.process_time()
    page = client.get(address)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    assert (page.status_code, "cannot be read" in page.text) == (200, False), page.text
    return {"seconds": seconds, "cpu": cpu, "requests": len(network.sizes), "bytes": sum(network.sizes)}


def costs(client, network, address):
    first, *later = (visit(client, network, address) for _ in range(4))
    typical = {name: statistics.median(each[name] for each in later) for name in first}
    return typical | {"first": first["seconds"], "delayed": visit(client, network, address, DELAY)["seconds"]}


def main(addresses, result_file):
    wanted, network = json.loads(addresses), Network()
    with pytest.MonkeyPatch.context() as patch, TestClient(without_login(patch)) as client:
        sys.modules["torchhound_airflow.web"].prepare()  # as Airflow's API server does when it starts
        found = {name: costs(client, network, address) for name, address in wanted.items()}
    Path(result_file).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
