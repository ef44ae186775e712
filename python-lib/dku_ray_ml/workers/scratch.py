"""A folder on a worker's disk that goes when the worker does, even by `kill -9`."""

import os
import subprocess
import tempfile

from ..storage.temporary import temporary_folder

# It outlives its parent shell, as Ray kills a worker's children, and acts when the worker's end of the pipe closes.
_SWEEPER = 'exec 3<&0; (cat <&3 >/dev/null; rm -rf -- "$0") &'


def scratch_folder() -> str:
    folder = tempfile.mkdtemp(prefix="ray-ml-pages-", dir=temporary_folder())
    theirs, _ours_until_we_die = os.pipe()
    subprocess.run(
        ["sh", "-c", _SWEEPER, folder],
        stdin=theirs,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=True,
    )
    os.close(theirs)
    return folder
