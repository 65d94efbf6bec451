"""A real server with its HL7 listener, for the tower's benchmarks."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from periop import Workspace

PERIOP = [sys.executable, "-m", "periop"]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[str]
    url: str
    hl7_port: int

    def memory(self) -> float:
        """Resident megabytes."""
        resident = subprocess.run(["ps", "-o", "rss=", "-p", str(self.process.pid)], capture_output=True)
        return int(resident.stdout) / 1024

    def cpu(self) -> float:
        """Processor seconds so far."""
        used = subprocess.run(["ps", "-o", "times=", "-p", str(self.process.pid)], capture_output=True)
        return float(used.stdout)


@contextmanager
def replay_server(workspace: Workspace) -> Iterator[Server]:
    options = ["--port", "0", "--hl7-port", "0", "--replay", "--mapping", "simulated"]
    command = [*PERIOP, "serve", "-w", str(workspace.folder), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = process.stdout.readline() + process.stdout.readline()
            url, port = re.search(r"(http://\S+).*HL7 on \S+:(\d+)", said, re.DOTALL).groups()
            yield Server(process, url, int(port))
        finally:
            process.kill()
