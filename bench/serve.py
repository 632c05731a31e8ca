#!/usr/bin/python3
"""Measures `serve`: scrapes, stalled clients, restarts, and its memory over time. Needs root."""
import argparse
import http.client
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "live"))
from exporting import CALLS, Exporter, PrivateRedis  # noqa: E402
from harness import Processes, free_port, run, wait_until  # noqa: E402

FUNCTIONS = 500
SOAK_S = 600
ROUND_S = 30


def scrape_ms(port: int, encoding: str) -> tuple[float, float]:
    """The median and the slowest of 50."""
    times = []
    for _ in range(50):
        start = time.perf_counter()
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/metrics", headers={"Accept-Encoding": encoding})
        response = connection.getresponse()
        assert response.status == 200 and response.read()
        connection.close()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times), max(times)


def count_series(port: int) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().splitlines()
    except ConnectionError:
        return 0
    return sum(not line.startswith(b"#") for line in lines)


def stall(port: int, count: int) -> list[socket.socket]:
    """Half of these clients never finish their request, and half never read the answers."""
    clients = []
    for i in range(count):
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(("127.0.0.1", port))
        request = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n"
        client.sendall(request if i % 2 else (request + b"\r\n") * 5)
        clients.append(client)
    return clients


def scrapes(processes: Processes) -> None:
    """Time a scrape of 10,000 series, beside Prometheus's own endpoint."""
    names = [f"function_{i}" for i in range(FUNCTIONS)]
    Path("many.c").write_text(
        "#include <stdio.h>\n" + "".join(f"void {name}(void) {{}}\n" for name in names)
        + f"int main(void) {{ while (getchar() != EOF) {{ {'(); '.join(names)}(); }} }}\n")
    run("gcc", "many.c", "-o", "many")
    program = processes.start("./many", bufsize=1)
    exporter = Exporter(processes, "-p", program.pid, "--exact", "-P", "^function_")
    program.stdin.write("\n")
    exporter.wait_for(CALLS, FUNCTIONS)
    peer = free_port()
    Path("empty.yml").touch()
    processes.start("prometheus", "--config.file=empty.yml",
                    f"--web.listen-address=127.0.0.1:{peer}", stderr=subprocess.DEVNULL)
    wait_until(lambda: count_series(peer) > 100, "Prometheus answers")

    def show(title: str, port: int, encoding: str) -> None:
        series = count_series(port)
        median, slowest = scrape_ms(port, encoding)
        print(f"{title:28}{series:6} series  median {median:5.1f} ms  slowest {slowest:5.1f} ms  "
              f"{1000 * median / series:5.2f} us a series")

    show("Prometheus's own, gzip", peer, "gzip")
    show("serve", exporter.port, "identity")
    show("serve, gzip", exporter.port, "gzip")
    stalled = stall(exporter.port, 40)
    time.sleep(2)
    program.stdin.write("\n" * 100)
    show(f"serve, gzip, {len(stalled)} stalled", exporter.port, "gzip")
    exporter.wait_for(CALLS, 101 * FUNCTIONS)
    print(f"lost events: {exporter.value('bpftrace_graph_lost_events_total'):.0f}")


def restarts(processes: Processes) -> None:
    """Time how long after Redis is started its GETs show in the metrics."""
    redis = PrivateRedis(processes)
    exporter = Exporter(processes, "--executable", redis.path, "--exact")
    for upgrades in (False, True):
        delays = []
        for _ in range(10):
            if upgrades:
                redis.install()
            before, start = exporter.value(CALLS, function="getCommand"), time.monotonic()
            redis.start()
            wait_until(lambda: redis.send("GET a")
                       and exporter.value(CALLS, function="getCommand") != before, "it resumes")
            delays.append(time.monotonic() - start)
            redis.stop()
            wait_until(lambda: not exporter.value("bpftrace_graph_target_up"), "it is missed")
        print(f"{'upgrade' if upgrades else 'restart'}: resumed after a median of "
              f"{statistics.median(delays):.2f} s, at most {max(delays):.2f} s")


def soak(processes: Processes) -> None:
    """Restart, upgrade, fork, reload, stall and profile in rounds, and look after each."""
    exact, budgeted = PrivateRedis(processes).start(), PrivateRedis(processes).start()
    lasting = (f"targets:\n- {{name: exact, executable: {exact.path}, exact: true, "
               f"probe: [call, getCommand]}}\n"
               f"- {{name: budgeted, process: {budgeted.path.name}}}\n")
    passing = f"- {{name: passing, executable: {exact.path}, probe: pingCommand}}\n"
    config = Path("soak.yml")
    config.write_text(lasting)
    exporter = Exporter(processes, "--config", config)
    own = Path(f"/proc/{exporter.process.pid}")
    counters: dict[str, float] = {}
    sent = 0

    def reload(text: str) -> None:
        config.write_text(text)
        before = exporter.log.read_text().count("reloaded")
        exporter.process.send_signal(signal.SIGHUP)
        wait_until(lambda: exporter.log.read_text().count("reloaded") > before, "it has reloaded")

    def replace(redis: PrivateRedis, name: str, upgrades: bool) -> None:
        if upgrades:
            redis.install()
        redis.stop()
        wait_until(lambda: not exporter.value("bpftrace_graph_target_up", target=name), "it ends")
        redis.start()
        exporter.wait_for("bpftrace_graph_target_up", 1, target=name)

    def check_counters() -> None:
        for name, labels, value in exporter.samples():
            if name.endswith(("_total", "_bucket")) and labels.get("target") != "passing":
                assert value >= counters.get(f"{name}{labels}", 0), f"{name}{labels} went back"
                counters[f"{name}{labels}"] = value

    print("seconds  heap MB  descriptors  threads  series  GETs counted")
    start = time.monotonic()
    while (round_start := time.monotonic()) < start + SOAK_S:
        reload(lasting + passing)
        stalled = stall(exporter.port, 4)
        for step in range(4):
            replace(exact, "exact", step == 0)
            replace(budgeted, "budgeted", step == 0)
            budgeted.send("BGSAVE")
            budgeted.send("GET a", 2000)
            exact.send("GET a", 500)
            sent += 500
            exporter.wait_for(CALLS, sent, target="exact", function="getCommand")
            check_counters()
        for path in ("/", "/flame.svg?target=budgeted", "/debug/pprof/profile?seconds=1"):
            assert exporter.get(path).status == 200
        for client in stalled:
            client.close()
        reload(lasting)
        series = count_series(exporter.port)
        time.sleep(max(round_start + ROUND_S - time.monotonic(), 1))
        status = dict(line.split(":", 1) for line in (own / "status").read_text().splitlines())
        print(f"{time.monotonic() - start:7.0f}  {int(status['RssAnon'].split()[0]) / 1024:7.1f}  "
              f"{len(os.listdir(own / 'fd')):11}  {int(status['Threads']):7}  {series:6}  "
              f"{sent:12}", flush=True)


def main() -> None:
    benchmarks = {"scrapes": scrapes, "restarts": restarts, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    benchmark = benchmarks[parser.parse_args().benchmark]
    with tempfile.TemporaryDirectory() as folder, Processes() as processes:
        os.chdir(folder)
        benchmark(processes)


if __name__ == "__main__":
    main()
