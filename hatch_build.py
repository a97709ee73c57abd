"""The build's one extra step: compile the loops of ordinary fits, so that no first fit waits.

The code suits this version of Python and processors like this one. Elsewhere it is ignored, and
each loop is compiled when it is first needed.
"""

import compileall
import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Precompile(BuildHookInterface):
    def initialize(self, version, build_data):
        source = Path(self.root, "src")
        subprocess.run([sys.executable, "-m", "tailsvm._precompile"], cwd=source, check=True)
        build_data["artifacts"].append("src/tailsvm/_runtime/precompiled")
        if version == "editable":  # An installer writes bytecode only for the files that it copies.
            compileall.compile_dir(source, quiet=1)
