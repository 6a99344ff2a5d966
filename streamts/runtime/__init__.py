"""Runs a graph on sources, and passes its rows to sinks.

`graphs` has the public graph classes. `batch_run` implements their `run`, and `run` their `stream`.
`protocols` is all that a source or a sink has to know.

    alerts/   the alert object, its sentences, and how rows and feed faults become alerts; no I/O
    routing/  the entries of a run's log, and the calls on the graph that they become; no I/O
    storage/  checkpoints, the write-ahead log and recordings
    live/     the components of a `Run`
"""
