"""Starting one of qidf's modules as a child process.

`multiprocessing` would fork a process that has threads, or else run the user's main module a second time.
"""

import os
import subprocess
import sys


def start_module(name: str) -> "subprocess.Popen[bytes]":
    """Its input and output are pipes. It is to stop when its input closes, as that does when this process dies."""
    # -P keeps the working directory, which may be any checkout, from supplying modules. A session of its own keeps
    # Ctrl-C from the child.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
    )
