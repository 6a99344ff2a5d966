"""The build backend: hatchling, with a hook that compiles the kernels into the wheel.

An editable install compiles nothing. `HATCH_BUILD_NO_HOOKS=1` builds a wheel without kernels.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from hatchling import build
from hatchling.build import *  # noqa: F403 (the backend's other functions)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def get_requires_for_build_wheel(config_settings=None):
    """Add the runtime dependencies. hatchling's option would add them to editable builds too."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [*build.get_requires_for_build_wheel(config_settings), *project["dependencies"]]


class CompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self._directory = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        # numba's settings, such as NUMBA_BOUNDSCHECK, would change the code.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
        environment.pop("PYTHONSAFEPATH", None)  # `-m` must find the package in `self.root`
        command = [sys.executable, "-m", "streamts", "compile", "--directory", self._directory.name]
        subprocess.run(command, cwd=self.root, env=environment, check=True)
        kernel_directory = os.path.join(self._directory.name, "streamts")
        build_data["force_include"][kernel_directory] = "streamts/precompiled"
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version, build_data, artifact_path):
        self._directory.cleanup()
