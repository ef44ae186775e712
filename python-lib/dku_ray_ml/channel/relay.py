"""How a user's script asks its job for credentials: through a socket on the head, or an actor that stands by it.

Only the standard library is used, as the actor runs on whatever Python the node has.
"""

import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

FOLDER_VARIABLE = "RAY_ML_JOB_FOLDER"  # private to the job; set only for the script's driver
SOCKET, OUTCOME = "credentials", "outcome.json"
ACTOR = "ray-ml-relay"


class Relay:
    def __init__(self, folder: str) -> None:
        self._path = f"{folder}/{SOCKET}"

    def ask(self, *question: Any) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._path)
            connection.sendall(f"{json.dumps(question)}\n".encode())
            return connection.makefile("rb").read()


@contextmanager
def answering(folder: str, answer: Callable[..., bytes]) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            self.wfile.write(answer(*json.loads(self.rfile.readline())))

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads, request_queue_size = True, 128

    with Server(f"{folder}/{SOCKET}", Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
