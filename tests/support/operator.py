"""The commands that change a cluster, in a form that another process can run."""

import os
import signal

from qidf import QidfError, install_similarity, rollback

FAILED = 3


def run(url, name, action, via, dry_run=False):
    if action == "install":
        return install_similarity(url, name, q=0.5, via=via, dry_run=dry_run)
    return rollback(url, name, via=via, dry_run=dry_run)


def attempt(*arguments):
    try:
        run(*arguments)
    except (QidfError, KeyboardInterrupt):
        return False
    return True


def as_process(*arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        os._exit(0 if attempt(*arguments) else FAILED)
    except KeyboardInterrupt:
        os._exit(FAILED)
