"""The entry point of `python -m streamts`."""

import sys

from streamts.app.cli import main

if __name__ == "__main__":
    sys.exit(main())
