"""The UCR Suite and UCR-MON, which users build themselves, as peers of `dtw_search`.

Each has `find_match`, which returns the best match's start and distance. Its time is that of
`search` minus that of `overhead`.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import SelfTimed


class UCRSuite:
    tolerance = 1e-8

    def __init__(self, library_path, series, query, band_fraction):
        self._function = ctypes.CDLL(str(library_path)).ucrdtw
        self._series, self._query, self._band_fraction = series, query, band_fraction
        self.search, self.overhead = self.find_match, lambda: None

    def find_match(self):
        start, distance = ctypes.c_longlong(), ctypes.c_double()
        self._function(
            *(ctypes.c_void_p(self._series.ctypes.data), ctypes.c_longlong(self._series.size)),
            *(ctypes.c_void_p(self._query.ctypes.data), ctypes.c_long(self._query.size)),
            *(ctypes.c_double(self._band_fraction), 0, ctypes.byref(start), ctypes.byref(distance)),
        )
        return start.value, distance.value


class UCRMon:
    """The program reads text while it searches, so its own timer includes the parsing.

    The overhead is a search whose first window matches exactly. That parses the same text, and also
    computes the envelopes and one bound, which favors the peer.
    """

    tolerance = 1e-5  # it prints six digits

    def __init__(self, program_path, series, query, band_fraction):
        self._directory, paths = tempfile.TemporaryDirectory(), []
        for index, values in enumerate((series, query, series[: query.size])):
            paths.append(Path(self._directory.name, str(index)))
            np.savetxt(paths[-1], values, "%.17g")
        self.search, self.overhead = (
            UCRMonCommand([program_path, paths[0], path, str(query.size), str(band_fraction)])
            for path in paths[1:]
        )

    def find_match(self):
        result = self.search.run_program()
        return result["Location"], result["Distance"]


class UCRMonCommand(SelfTimed):
    def __init__(self, command):
        self._command = command

    def run_program(self):
        """Return the figures that the program prints, by the last word of their labels."""
        output = subprocess.run(self._command, capture_output=True, text=True, check=True).stdout
        return {name: float(value) for name, value in re.findall(r"(\w+) : ([\d.e+-]+)", output)}

    def measure_time(self):
        return self.run_program()["Time"]
