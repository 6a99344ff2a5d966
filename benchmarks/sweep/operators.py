"""The operators that the sweeps time, and the table with a row for each."""

import dataclasses
import functools
import logging

import streamts as st


@functools.cache
def get_first_examples():
    """Return the first example of each built-in operator, by class name."""
    examples = st.checks.create_example_operators()
    return {type(example).__name__: example for example in reversed(examples)}


def replace_window(operator, window):
    """Return a copy of `operator` with this window or half-life, or None if it can't have it."""
    name = "window" if hasattr(operator, "window") else "halflife"
    try:
        return dataclasses.replace(operator, **{name: window}) if hasattr(operator, name) else None
    except ValueError:
        return None


def add_names_argument(parser):
    choices = sorted(get_first_examples())
    parser.add_argument(
        "names", nargs="*", choices=choices, metavar="NAME", help="operators (default: all)"
    )


def print_table(names, columns, generate_cells):
    """Print a Markdown row of `generate_cells(example)` for each of `names`, by default all."""
    logging.disable()
    examples = get_first_examples()
    print(f"| Operator | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for name in names or sorted(examples):
        print(f"| `{name}` | {' | '.join(generate_cells(examples[name]))} |", flush=True)
