"""Operators that reduce the rows of each bar to one."""
