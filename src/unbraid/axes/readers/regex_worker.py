"""A program that searches texts for a regular expression, and ends itself if that hangs.

Nothing can interrupt `re` outside the main thread, so the search needs a process of its own. The
package `regex` has a time limit, but its words and word boundaries are not those of `re`.
This file imports nothing of unbraid's, and so starts in a few milliseconds.
"""

import faulthandler
import pickle
import re
import sys

# The time limit is for this many characters, or for one longer text, and never for a whole table.
CHARACTERS = 50_000


def matches(pattern: str, texts: list[str], only_first: bool, seconds: float) -> list[list[int]]:
    """The row, start and end of each match."""
    find, found, left = re.compile(pattern).finditer, [], 0
    for row, text in enumerate(texts):
        if (left := left - len(text) - 1) < 0:
            left = CHARACTERS - len(text)
            # This watchdog is a thread in C, which runs even while `re` holds the interpreter.
            faulthandler.dump_traceback_later(seconds, exit=True)
        for match in find(text):
            found.append([row, *match.span()])
            if only_first:
                break
    faulthandler.cancel_dump_traceback_later()
    return found


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(matches(*pickle.load(sys.stdin.buffer))))
