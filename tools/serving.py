"""What the tools that time servers share: starting one, and asking it."""
import argparse
import json
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PATIENCE = 600  # Seconds after which a server counts as stalled.
GAUGES = ["llamacpp:requests_processing", "llamacpp:requests_deferred"]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    @contextmanager
    def request(self, path: str, body: Json | None = None, timeout: float = PATIENCE) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            data = json.dumps(body) if body else None
            connection.request("POST" if body else "GET", path, data, {"Content-Type": "application/json"})
            connection.sock.settimeout(timeout)
            with connection.getresponse() as response:
                yield response

    def text(self, path: str, body: Json | None = None) -> str:
        with self.request(path, body) as response:
            text = response.read().decode()
        if response.status != 200:
            raise SystemExit(f"{path} answered {response.status}: {text[:300]}")
        return text

    def is_ready(self) -> bool:
        with self.request("/health") as response:
            return response.status == 200

    def memory_bytes(self, field: str) -> int:
        """A field of Linux's status file: VmRSS for now, and VmHWM for the peak."""
        found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return int(found[1]) * 1024 if found else 0

    def gauges(self) -> dict[str, float | None]:
        values = dict(re.findall(r"^(\S+) (\S+)$", self.text("/metrics"), re.MULTILINE))
        return {name: float(values[name]) if name in values else None for name in GAUGES}


@contextmanager
def serving(command: list[str]) -> Iterator[Server]:
    """Runs a server on a port of its own choice, which it names in its log."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*command, "--port", "0"], stdout=log, stderr=log)
        try:
            while process.poll() is None:
                found = re.search(rb"http://127\.0\.0\.1:([1-9]\d*)\D", Path(log.name).read_bytes())
                if found and (server := Server(process, int(found[1]))).is_ready():
                    yield server
                    return
                time.sleep(0.01)
        finally:
            if process.poll() is not None:
                tail = Path(log.name).read_text(errors="replace")[-600:]
                raise SystemExit(f"{shlex.join(command)} ended with status {process.returncode}:\n{tail}")
            process.kill()
            process.wait()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)
