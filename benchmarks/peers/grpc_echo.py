"""The far end of a bare grpcio stream: sends back whatever it gets."""

import asyncio
import sys

import grpc


async def main() -> None:
    async with grpc.aio.insecure_channel(f"unix:{sys.argv[1]}") as channel:
        stream = channel.stream_stream("/bare/Echo")()
        await stream.write(b"ready")
        async for message in stream:
            await stream.write(message)


asyncio.run(main())
