"""Listening for MLLP. Messages that wait at the same moment, from any sender, are stored together."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from threading import Thread

from periop.errors import InputError
from periop.feeds.faults import log
from periop.feeds.mllp import Frames, framed

CONNECTION_LIMIT = 256
_READ = 2**17

Receive = Callable[[Sequence[bytes]], list[bytes]]


def _networks(host: str, allowed: Sequence[str]) -> list[IPv4Network | IPv6Network]:
    try:
        local, networks = ip_address(host).is_loopback, [ip_network(each, strict=False) for each in allowed]
    except ValueError:
        raise InputError(
            "--hl7-host and --hl7-allow take IP addresses, such as 10.1.2.3 or 10.1.2.0/24."
        ) from None
    if not (local or networks) or any(network.prefixlen == 0 for network in networks):
        raise InputError(
            f"MLLP has no login, so anyone who can reach {host} could write to the records. "
            "Give --hl7-allow with the address of each sender."
        )
    return networks


class Listener:
    """The port is taken at once, so that a mistake is told before anything else starts."""

    def __init__(self, host: str, port: int, allowed: Sequence[str] = ()) -> None:
        self._allowed = _networks(host, allowed)
        try:
            self.socket = socket.create_server(
                (host, port),
                family=socket.AF_INET6 if ":" in host else socket.AF_INET,
                backlog=CONNECTION_LIMIT,
            )
        except OSError as error:
            raise InputError(f"periop cannot listen for HL7 there: {error.strerror}.") from error
        self.port: int = self.socket.getsockname()[1]
        self.connections = 0

    def _admits(self, sender: str) -> bool:
        if self._allowed and not any(ip_address(sender) in network for network in self._allowed):
            log.warning("A connection from %s was refused: it is not an allowed sender.", sender)
            return False
        if self.connections >= CONNECTION_LIMIT:
            log.warning("A connection was refused: %d are open, which is the limit.", CONNECTION_LIMIT)
        return self.connections < CONNECTION_LIMIT

    async def _serve(self, receive: Receive, stopping: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        waiting: asyncio.Queue[tuple[list[bytes], asyncio.Future[list[bytes]]]] = asyncio.Queue()

        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if not self._admits(writer.get_extra_info("peername")[0]):
                writer.close()
                return
            frames, self.connections = Frames(), self.connections + 1
            try:
                with suppress(OSError, asyncio.CancelledError):
                    for level, option in (
                        (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
                        (socket.IPPROTO_TCP, socket.TCP_NODELAY),
                    ):
                        writer.get_extra_info("socket").setsockopt(level, option, 1)
                    while data := await reader.read(_READ):
                        if contents := frames.add(data):
                            waiting.put_nowait((contents, answered := loop.create_future()))
                            writer.write(b"".join(map(framed, await answered)))
                            await writer.drain()
            finally:
                self.connections -= 1
                writer.close()

        async def store(thread: ThreadPoolExecutor) -> None:
            while True:
                group = [await waiting.get()]
                group += [waiting.get_nowait() for _ in range(waiting.qsize())]
                answers = iter(
                    await loop.run_in_executor(
                        thread, receive, [c for contents, _ in group for c in contents]
                    )
                )
                for contents, answered in group:
                    answered.set_result([next(answers) for _ in contents])

        with ThreadPoolExecutor(1, "hl7-intake") as thread:
            server = await asyncio.start_server(
                converse, sock=self.socket, limit=_READ, backlog=CONNECTION_LIMIT
            )
            storing = asyncio.create_task(store(thread))
            await stopping.wait()
            server.close()
            storing.cancel()

    @contextmanager
    def serving(self, receive: Receive) -> Iterator[None]:
        loop, stopping = asyncio.new_event_loop(), asyncio.Event()

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._serve(receive, stopping))

        thread = Thread(target=run, name="hl7-listener", daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stopping.set)
            thread.join()
