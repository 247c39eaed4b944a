#!/usr/bin/env python3
"""Forward one port of loopback to another, with 15 ms of delay each way.

usage: delay.py FROM TO
"""

import asyncio
import contextlib
import sys

DELAY = 0.015


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(maxsize=256)

    async def send() -> None:
        while (piece := await queue.get())[1]:
            await asyncio.sleep(piece[0] - loop.time())
            writer.write(piece[1])
            with contextlib.suppress(ConnectionError):
                await writer.drain()
        writer.close()

    sending = asyncio.create_task(send())
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            await queue.put((loop.time() + DELAY, data))
    await queue.put((0, b""))
    await sending


async def main() -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]), limit=1 << 20)
        await asyncio.gather(forward(reader, far[1]), forward(far[0], writer))

    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), limit=1 << 20)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
