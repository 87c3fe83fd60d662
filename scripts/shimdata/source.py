"""A recording's file or stream, and questions about it for shimreport."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from .recording import RecordingError
from .text import printable


class UsageError(RecordingError):
    """shimreport refused a flag."""


def find_shimreport() -> str | None:
    scripts = Path(__file__).resolve().parents[1]
    # Beside the scripts, in their checkout's build, and as installed with PREFIX/share/shimobserve.
    near = [scripts, scripts.parent / "build/bin", scripts.parent.parent / "bin"]
    return shutil.which("shimreport", path=os.pathsep.join([*map(str, near), *os.get_exec_path()]))


class Source:
    """A stream can be read only once, so its bytes are kept."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self.name = "standard input" if self.path == "-" else printable(self.path)
        self.stream: bytes | None = None
        try:
            if self.path == "-":
                self.stream = sys.stdin.buffer.read()
            elif Path(path).is_char_device() or Path(path).is_block_device():
                raise OSError(0, "it is a device")
            else:
                with open(path, "rb") as file:
                    if Path(path).is_fifo() or self.path.startswith(("/dev/std", "/dev/fd/")):
                        self.stream = file.read()
        except OSError as error:
            raise RecordingError(f"cannot read {self.name}: {error.strerror}; "
                                 "name a CSV or .shim file that shimobserve wrote") from None

    def ask(self, command: str, *flags: str) -> Any:
        """What `shimreport COMMAND --json` says. Its refusal becomes a RecordingError."""
        program = find_shimreport()
        if program is None:
            raise RecordingError(
                f"{self.name} needs shimreport, which is neither beside the scripts nor on PATH; "
                "run make in the checkout, or install shimobserve")
        file = self.path if self.stream is None else "-"
        try:
            done = subprocess.run([program, command, "--json", *flags, "--", file],
                                  input=self.stream or b"", capture_output=True, check=False)
        except OSError as error:
            raise RecordingError(f"cannot run {printable(program)}: {error.strerror}; "
                                 "build or install it again") from None
        if done.returncode == 0:
            return json.loads(done.stdout)
        lines = done.stderr.decode(errors="backslashreplace").splitlines()
        if done.returncode < 0 or not lines:
            lines = [f"{program} ended with status {done.returncode}; run it on {self.name}"]
        raise (UsageError if done.returncode == 2 else RecordingError)(
            printable(lines[-1].removeprefix("shimreport: ")))
