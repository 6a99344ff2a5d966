"""The decoder's fast path: compiled code from frames to a tick matrix, with no object per frame.

`json_scanner` validates a frame, and finds the tokens at a layout's paths. `cells` converts them to
numbers, and those to rows. `decoder` calls both, and converts in Python the tokens that they defer.
A frame with anything invalid or unusual is left to the reference path, which reports the error.
"""
