#!/usr/bin/env python3
"""What `record -p PID --slower-than 20ms` finds in Debian's servers, and what it costs them.

Slow requests are planted among ordinary ones. Then the ordinary ones alone are sent flat out,
untraced and traced in turn. Run as root.
"""
import base64
import json
import os
import random
import subprocess
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import TRACER, free_port, output_of, running, traced
from servers import (Load, compare, main, send_gets, send_pgbench, send_wrk, serving,
                     serving_postgresql)

FILTER = ("--slower-than", "20ms")
PLANTED = 8


def judge(title: str, pid: int, send: Callable[[], Load], plant: Callable[[], object],
          pairs: int) -> None:
    with traced(pid, *FILTER), ThreadPoolExecutor() as pool:
        load = pool.submit(send)
        for _ in range(PLANTED):
            time.sleep(0.3)
            plant()
        requests = load.result().requests
    rows = json.loads(output_of(TRACER, "report", "--format", "json"))["functions"]
    kept = sum(row["calls"] for row in rows if row["name"].startswith("[busy"))
    print(f"{title}: {PLANTED} planted among {requests:,} requests, {kept} stretches kept")
    for cause in json.loads(output_of(TRACER, "explain", "--format", "json"))["causes"][:1]:
        print(f"  {cause['share']:.0%} {cause['kind']}: {' > '.join(cause['path'][-8:])}")
        if "blocker" in cause:
            print(f"  behind {' > '.join(cause['blocker']['path'][-4:])}")
    if pairs:
        compare(title + ", flat out", pid, send, [], pairs, *FILTER)


def nginx(pairs: int) -> None:
    port = free_port()
    Path("small.txt").write_text("hello\n")
    Path("large.txt").write_bytes(base64.b64encode(random.Random(1).randbytes(1 << 20)))
    Path("nginx.conf").write_text(
        "daemon off; pid nginx.pid; error_log stderr; events {} http { access_log off; gzip on; "
        f"gzip_types *; server {{ listen 127.0.0.1:{port}; root {os.getcwd()}; }} }}")
    large = urllib.request.Request(f"http://127.0.0.1:{port}/large.txt",
                                   headers={"Accept-Encoding": "gzip"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(port, "nginx", "-p", os.getcwd(), "-c", "nginx.conf") as pid:
        judge("nginx, a large gzip", pid, lambda: send_wrk(port, "small.txt"),
              lambda: direct.open(large).read(), pairs)


def redis(pairs: int) -> None:
    port = free_port()
    with serving(port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                 "--enable-debug-command", "local") as pid:
        judge("Redis, DEBUG SLEEP", pid, lambda: send_gets(port),
              lambda: output_of("redis-cli", "-p", port, "debug", "sleep", "0.04"), pairs)


def postgresql(pairs: int) -> None:
    update = "update pgbench_branches set bbalance = 1 where bid = 1;"
    with serving_postgresql() as (pid, client):
        psql = [*client("psql"), "-XqAt", "postgres"]

        def wait_for_row() -> None:
            with running(*psql) as holder:
                assert holder.stdin and holder.stdout
                print(f"begin; {update} select 1;", file=holder.stdin, flush=True)
                holder.stdout.readline()
                with subprocess.Popen([*psql, "-c", update]):
                    time.sleep(0.15)
                    print("commit;", file=holder.stdin, flush=True)

        judge("PostgreSQL, a row lock", pid, lambda: send_pgbench(client("pgbench"), "-c 8"),
              wait_for_row, pairs)


if __name__ == "__main__":
    main({each.__name__: each for each in (nginx, redis, postgresql)}, __doc__)
