"""The components of a live run: source reader -> pipeline -> output queue, latest values, sinks."""
