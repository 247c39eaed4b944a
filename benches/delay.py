#!/usr/bin/env python3
"""Forward one port of loopback to another, with half of the delay each way.

usage: delay.py FROM TO MILLISECONDS
"""

import asyncio
import sys
from collections import deque

DELAY = float(sys.argv[3]) / 2000


class End(asyncio.Protocol):
    """One end of a forwarded connection. What it receives leaves the other end after the delay."""

    transport: asyncio.Transport
    other: "End"

    def __init__(self) -> None:
        # An empty piece stands for the end of the connection.
        self.pieces: deque[bytes] = deque()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.pieces.append(data)
        asyncio.get_running_loop().call_later(DELAY, self.forward)

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"")

    def forward(self) -> None:
        if piece := self.pieces.popleft():
            self.other.transport.write(piece)
        else:
            self.other.transport.close()


class Near(End):
    """The client's end, which is not read until the server's is connected."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.pause_reading()
        self.connecting = asyncio.create_task(self.connect())

    async def connect(self) -> None:
        self.other = End()
        self.other.other = self
        try:
            loop = asyncio.get_running_loop()
            await loop.create_connection(lambda: self.other, "127.0.0.1", int(sys.argv[2]))
        except ConnectionError:
            self.other = self
            self.transport.close()
        self.transport.resume_reading()


async def main() -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Near, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
