#!/usr/bin/python3
"""Prints where a recording's time went, and draws it. `analyze.py --help` says how.

In a notebook:

    from analyze import load
    rows = load("shim.csv")     # a pandas DataFrame
"""

import importlib.util
import os
import sys

SYSTEM_PYTHON = "/usr/bin/python3"


def move_to_python_with_packages() -> None:
    """Debian's packages serve the system's Python, which need not be the one that started us."""
    if all(importlib.util.find_spec(name) for name in ("pandas", "matplotlib")):
        return
    if sys.executable != SYSTEM_PYTHON and os.access(SYSTEM_PYTHON, os.X_OK):
        os.execv(SYSTEM_PYTHON, [SYSTEM_PYTHON, *sys.argv])
    if not importlib.util.find_spec("pandas"):
        sys.exit("analyze.py: pandas is missing; run: "
                 "apt-get install python3-pandas python3-matplotlib")


if __name__ == "__main__":
    move_to_python_with_packages()
    from shimdata.command import main
    sys.exit(main())

from shimdata import Recording, RecordingError, load, read, select  # noqa: E402

__all__ = ["Recording", "RecordingError", "load", "read", "select"]
