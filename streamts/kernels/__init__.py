"""Compiled pieces that several operators share, and the means to write them."""
