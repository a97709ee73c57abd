"""The build's one extra step: compile the loops of ordinary fits, so that no first fit waits.

The code suits this version of Python and processors like this one. Elsewhere it is ignored, and
each loop is compiled when it is first needed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PRECOMPILED = "src/tailsvm/_runtime/precompiled"


class Precompile(BuildHookInterface):
    def initialize(self, version, build_data):
        root = Path(self.root)
        shutil.rmtree(root / PRECOMPILED, ignore_errors=True)
        with tempfile.TemporaryDirectory() as cache:
            subprocess.run(
                [sys.executable, "-m", "tailsvm._precompile"],
                cwd=root / "src",
                env=os.environ | {"NUMBA_CACHE_DIR": cache},
                check=True,
            )
            shutil.copytree(Path(cache, "tailsvm"), root / PRECOMPILED)
        build_data["artifacts"].append(PRECOMPILED)
