"""Holding S3 requests at a proxy, so that a fault strikes at a known moment."""

import threading

from .parts import until


class Gate:
    """A proxy's `meddle`. It logs the reads of data files and, once shut, holds those past the footers."""

    def __init__(self, is_shut=False):
        self.reads, self.held = [], 0
        self._open = threading.Event()
        if not is_shut:
            self.open()

    def __call__(self, request):
        if request.command == "GET" and "/data/" in request.path and "Range" in request.headers:
            self.reads.append(request.path.rpartition("/")[2])
            if request.headers["Range"].startswith("bytes=4-"):  # the first row group
                self.held += 1
                self._open.wait(120)

    def wait_for_readers(self, count):
        until(lambda: self.held >= count)

    def open(self):
        self._open.set()
