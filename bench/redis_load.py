#!/usr/bin/env python3
"""What `bpftrace-graph record -p PID`, with no other flag, costs Debian's Redis. Run as root."""
import argparse
import contextlib
import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator

from measuring import TRACER, output_of


@contextlib.contextmanager
def redis() -> Iterator[tuple[int, str]]:
    """Yield the pid and the port of a new server."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Ready to accept" in line for line in server.stdout or []):
                raise RuntimeError("Redis did not start")
            yield server.pid, port
        finally:
            server.kill()


@contextlib.contextmanager
def traced(pid: int) -> Iterator[None]:
    with subprocess.Popen([TRACER, "record", "-p", str(pid)], stderr=subprocess.PIPE,
                          text=True) as tracer:
        try:
            if not any("Ctrl-C" in line for line in tracer.stderr or []):
                raise RuntimeError("the tracer did not attach")
            yield
        finally:
            tracer.send_signal(signal.SIGTERM)
            tracer.communicate()


def requests_a_second(port: str, requests: int) -> float:
    table = output_of("redis-benchmark", "-p", port, "-t", "get", "-n", str(requests), "--csv")
    return float(table.splitlines()[-1].split(",")[1].strip('"'))


def throughput(pairs: int, requests: int) -> None:
    print(f"{'untraced/s':>12}{'traced/s':>12}{'kept':>8}{'GETs counted / sent':>22}")
    kept = []
    with redis() as (pid, port):
        for _ in range(pairs):
            alone = requests_a_second(port, requests)
            with traced(pid):
                beside = requests_a_second(port, requests)
            rows = json.loads(output_of(TRACER, "report", "--format", "json"))["functions"]
            counted = sum(row["calls"] for row in rows if row["name"] == "getCommand")
            kept.append(beside / alone)
            print(f"{alone:12,.0f}{beside:12,.0f}{kept[-1]:8.1%}{counted / requests:22.2f}")
    print(f"median throughput kept: {statistics.median(kept):.1%}")


def seconds_for_keys(port: str) -> float:
    with socket.create_connection(("127.0.0.1", int(port))) as client:
        start = time.monotonic()
        client.sendall(b"KEYS *\r\nPING\r\n")
        tail = b""
        while not tail.endswith(b"+PONG\r\n"):
            tail = tail[-8:] + client.recv(1 << 20)
        return time.monotonic() - start


def sudden_heat(pairs: int) -> None:
    added = []
    with redis() as (pid, port):
        output_of("redis-cli", "-p", port, "eval",
                  "for i = 1, 1000000 do redis.call('set', 'key:' .. i, i) end", "0")
        seconds_for_keys(port)
        for _ in range(pairs):
            # As long as it rests while the tracer attaches: an idle server's memory goes cold.
            time.sleep(1.6)
            alone = seconds_for_keys(port)
            with traced(pid):
                time.sleep(1)
                added.append(seconds_for_keys(port) - alone)
            print(f"KEYS *, a million keys: {alone * 1e3:.0f} ms, traced {added[-1] * 1e3:+.0f}")
    print(f"median added: {statistics.median(added) * 1e3:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--requests", type=int, default=500_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        throughput(options.pairs, options.requests)
        sudden_heat(options.pairs)


if __name__ == "__main__":
    main()
