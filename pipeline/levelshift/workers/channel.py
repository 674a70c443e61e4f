"""Messages between a worker and its supervisor. Sending has a deadline too: a frozen peer reads nothing."""

import os
import pickle
import select
import socket
import struct
from typing import Any

_LENGTH = struct.Struct("<Q")

HEARTBEAT = None
READY = True


class Channel:
    """One end of the socket between a worker and its supervisor, which carries pickled messages.

    It raises TimeoutError when the peer is silent for too long, and EOFError or OSError when it is gone.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, message: object, timeout: float) -> None:
        """Send one message. The timeout is for each piece of it, as it is when receiving."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        rest = memoryview(_LENGTH.pack(len(data)) + data)
        self._connection.setblocking(False)
        writable = select.poll()
        writable.register(self._connection, select.POLLOUT)
        while rest:
            if not writable.poll(timeout * 1000):
                raise TimeoutError
            rest = rest[os.write(self._connection.fileno(), rest) :]

    def receive(self, timeout: float) -> Any:
        """Wait for the next message."""
        self._connection.settimeout(timeout)
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def interrupt(self) -> None:
        """Wake a thread that waits here, even if the peer is stuck in the kernel and cannot die."""
        self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close our end."""
        self._connection.close()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self._connection.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data
