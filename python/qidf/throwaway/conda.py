"""Programs from conda-forge, installed once into a cache."""

import asyncio
import os
from pathlib import Path

from filelock import FileLock

from qidf import progress
from qidf.errors import QidfError, import_extra


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def cache_folder() -> Path:
    if chosen := os.environ.get("QIDF_CACHE"):
        return Path(chosen).resolve()
    folders = import_extra("platformdirs", "demo")
    # OpenSearch will not run as root, and the user it runs as cannot enter root's home.
    return Path(folders.site_cache_dir("qidf") if is_root() else folders.user_cache_dir("qidf"))


def environment(name: str, packages: list[str]) -> Path:
    """The prefix that holds `packages`, installed on first use."""
    rattler = import_extra("rattler", "demo")
    prefix = cache_folder() / name
    complete = prefix / ".complete"

    async def install() -> None:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)

    mask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.parent / f"{name}.lock"):
            if not complete.exists():
                with progress.task(f"Installing {name} from conda-forge (once)"):
                    asyncio.run(install())
                complete.touch()
    except Exception as error:  # rattler's errors share no base class
        raise QidfError(
            f"Could not install {name} from conda-forge into {prefix}: {error}. "
            "Check the network and the free disk space, or set QIDF_CACHE to another folder."
        ) from error
    finally:
        os.umask(mask)
    return prefix
