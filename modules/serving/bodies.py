"""Reads the bodies of requests in bounded time and memory, and turns away what does not fit."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MOST_BYTES = 8 << 20
READ_SECONDS = 30
LEAST_CHARGE = 32 << 10  # What a request costs besides its body.


class Capacity:
    """Counts the bytes of the requests that one route has taken on and not yet answered."""

    def __init__(self, most_bytes: int, least_charge: int = LEAST_CHARGE) -> None:
        self._free, self._least_charge = most_bytes, least_charge

    @asynccontextmanager
    async def admit(self, request: Request) -> AsyncIterator[bytes]:
        """Gives the unpacked body, which counts until the request has been answered."""
        body, charged = bytearray(), 0

        def charge(size: int) -> None:
            nonlocal charged
            if size > MOST_BYTES:
                raise HTTPException(413, f"The request is over the limit of {MOST_BYTES:,} bytes.")
            if (more := max(size - charged, 0)) > self._free:
                raise HTTPException(503, "The server is busy. Try again shortly.")
            self._free, charged = self._free - more, charged + more

        try:
            charge(self._least_charge)
            async for piece in _read_pieces(request):
                charge(len(body) + len(piece))
                body += piece
            yield bytes(body)
        finally:
            self._free += charged


async def _read_pieces(request: Request) -> AsyncIterator[bytes]:
    is_packed = request.headers.get("content-encoding", "").lower() == "gzip"
    unpacker, pieces = zlib.decompressobj(16 + zlib.MAX_WBITS), request.stream()
    deadline = asyncio.get_running_loop().time() + READ_SECONDS
    try:
        while True:
            async with asyncio.timeout_at(deadline):
                piece = await anext(pieces, None)
            if piece is None:
                return
            yield unpacker.decompress(piece, MOST_BYTES + 1) if is_packed else piece
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body of the request did not arrive.") from None
    except zlib.error:
        raise HTTPException(400, "The body is not valid gzip.") from None
