"""Names, times and lists of CPUs as text for people."""

import itertools
import unicodedata

# Unicode's categories of controls, of invisible characters such as those that change the direction
# of text, of line breaks, and of the surrogates in which Python keeps bytes that are not UTF-8.
UNPRINTABLE = ("Cc", "Cf", "Zl", "Zp", "Cs")


def printable(text: str) -> str:
    """With \\xNN for the bytes of characters that could drive a terminal or reorder a line."""
    return "".join("".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
                   if unicodedata.category(letter) in UNPRINTABLE else letter for letter in text)


def format_duration(ns: float) -> str:
    """Three significant digits: "812 ns", "1.25 ms"."""
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if ns >= size * 0.9995:
            value = ns / size
            return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {unit}"
    return f"{ns:.0f} ns"


def format_cpus(ascending: list[int]) -> str:
    """As --cpu takes them: "2-5,7"."""
    ranges = ([cpu for _, cpu in adjacent] for _, adjacent
              in itertools.groupby(enumerate(ascending), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{cpus[0]}-{cpus[-1]}" if len(cpus) > 1 else f"{cpus[0]}" for cpus in ranges)
