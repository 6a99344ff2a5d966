"""The contract checks that every operator, built-in or user-defined, must pass.

>>> import streamts as st
>>> st.checks.check_operator(st.RollingMean(window=5))
"""

from streamts.checks.discovery import create_example_operators
from streamts.checks.suite import CHECKS, check_operator, check_oracle

__all__ = ["CHECKS", "check_operator", "check_oracle", "create_example_operators"]
