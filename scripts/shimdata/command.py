"""The command line of analyze.py."""

import argparse
import contextlib
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from .charts import draw_ipc, draw_latencies
from .drawing import STYLE, NothingToDraw
from .loading import read
from .recording import Recording, RecordingError
from .text import printable
from .text_report import render_json, render_text
from .timeline import draw_timeline

UNITS_NS = {"ns": 1, "us": 10 ** 3, "µs": 10 ** 3, "ms": 10 ** 6, "s": 10 ** 9,
            "m": 60 * 10 ** 9, "min": 60 * 10 ** 9, "h": 3600 * 10 ** 9}
EXAMPLES = """examples:
  analyze.py shim.csv
  analyze.py run.shim -o pictures --from 1.2s --to 1.21s
  analyze.py shim.csv --json --no-pictures"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, as the other tools give."""
        remedy = "" if "; " in message else f"; see {self.prog} --help"
        self.exit(2, printable(f"{self.prog}: {message.removeprefix('argument ')}{remedy}") + "\n")


def parse_duration_ns(text: str) -> int:
    if parts := re.fullmatch(rf"0|(\d+\.?\d*|\.\d+) *({'|'.join(UNITS_NS)})", text):
        return round(float(parts[1]) * UNITS_NS[parts[2]]) if parts[1] else 0
    raise argparse.ArgumentTypeError(f"{text!r} is not a duration; give a number and a unit "
                                     "(ns, us, ms, s, m or h), such as 100us or 2s")


def parse_arguments() -> argparse.Namespace:
    parser = Parser(
        prog="analyze.py", epilog=EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # one that works today would break when a flag is added
        description="Prints a recording's time, calls and counters by task, by syscall and for\n"
                    "idle. Draws NAME-timeline.png, NAME-latency.png and NAME-ipc.png.")
    parser.add_argument("file", metavar="FILE", help="CSV or .shim; - is standard input")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path,
                        help="where the pictures go (default beside FILE)")
    parser.add_argument("--no-pictures", action="store_true", help="only print")
    parser.add_argument("--json", action="store_true", help="print the totals as JSON")
    parser.add_argument("--rows", metavar="N", type=int, default=10,
                        help="show this many rows of each table (default %(default)s)")
    parser.add_argument("--from", dest="from_ns", metavar="TIME", type=parse_duration_ns, default=0,
                        help="where the timeline begins, from the start of the recording")
    parser.add_argument("--to", dest="to_ns", metavar="TIME", type=parse_duration_ns,
                        help="where the timeline ends")
    parser.add_argument("--version", action="version", version="%(prog)s 0.1.0",
                        help="print the version")
    arguments = parser.parse_args()
    if arguments.rows < 1:
        parser.error(f"--rows: '{arguments.rows}' is too few; give 1 or more")
    if arguments.to_ns is not None and arguments.to_ns <= arguments.from_ns:
        parser.error("--to is not after --from; both count from the start of the recording")
    return arguments


@contextlib.contextmanager
def status(text: str) -> Iterator[None]:
    """Says what is going on meanwhile, on a terminal that can erase it afterwards."""
    has_screen = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if has_screen:
        print(f"\033[?7l{printable(text)}\033[?7h", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if has_screen:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def save_pictures(recording: Recording, arguments: argparse.Namespace) -> None:
    import matplotlib  # here, so that the tables work without it

    source = Path(arguments.file)
    if not source.is_file() or arguments.file.startswith(("/dev/std", "/dev/fd/")):
        source = Path("shim")
    folder = arguments.output or source.parent
    folder.mkdir(parents=True, exist_ok=True)
    pictures: list[tuple[str, str, Callable[[Recording], Any]]] = [
        ("timeline", "timeline", lambda it: draw_timeline(it, arguments.from_ns, arguments.to_ns)),
        ("latency", "latency distributions", draw_latencies),
        ("ipc", "picture of IPC", draw_ipc)]
    warnings.filterwarnings("ignore", "Glyph .* missing")
    for suffix, what, draw in pictures:
        path = folder / f"{source.stem}-{suffix}.png"
        try:
            with status(f"drawing {path}"), matplotlib.rc_context(STYLE):
                draw(recording).savefig(path)
            print(printable(f"Drew {path}"), file=sys.stderr)
        except NothingToDraw as reason:
            path.unlink(missing_ok=True)  # one from an earlier recording would mislead
            print(f"No {what}: {reason}.", file=sys.stderr)


def fail(message: object) -> int:
    print(printable(f"analyze.py: {message}"), file=sys.stderr)
    return 1


def main() -> int:
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse_arguments()
    try:
        with status(f"reading {arguments.file}"):
            recording = read(arguments.file)
            report = (render_json(recording) if arguments.json
                      else render_text(recording, arguments.rows))
        print(report, flush=True)
        if not arguments.no_pictures:
            print(file=sys.stderr)
            save_pictures(recording, arguments)
    except RecordingError as error:
        return fail(error)
    except MemoryError:
        return fail("the recording does not fit into memory; use shimreport summary, which needs "
                    "little")
    except ModuleNotFoundError as error:
        return fail(f"{error}; run: apt-get install python3-matplotlib, or pass --no-pictures")
    except OSError as error:
        return fail(f"cannot write {error.filename or 'the output'}: {error.strerror}; "
                    "choose a folder for the pictures with -o, or pass --no-pictures")
    return 0
