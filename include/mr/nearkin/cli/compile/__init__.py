"""``nearkin compile``."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from nearkin.cli.terminal import tell
from nearkin.errors import NearkinError


def compile_kernels() -> None:
    """Compile the kernels now, as in an image's build: for this processor, and for others of its family."""
    from nearkin.kernels.cache import FOLDER, is_writable
    from nearkin.kernels.processors import Processor, runnable

    if not is_writable():
        raise NearkinError(f"Kernels can't be kept in {FOLDER}. Set NUMBA_CACHE_DIR to a folder of your own.")

    def rehearse(processor: Processor) -> None:
        # numba compiles for one processor a process.
        command = [sys.executable, "-P", "-m", f"{__name__}.rehearsal"]
        done = subprocess.run(command, env=os.environ | processor.environment, capture_output=True, text=True)
        if done.returncode:
            raise NearkinError(f"Compiling for {processor.name} failed: {done.stderr.strip().splitlines()[-1:]}")
        tell(f"{processor.name}: {done.stdout.splitlines()[-1]}")

    processors = runnable()
    tell(f"Compiling for {', '.join(one.name for one in processors)}, into {FOLDER}. This takes a few minutes.")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(rehearse, processors))
