"""tests/screen NAME VERB...: drive a program in a tmux of its own. It gets the caller's environment.

start COLUMNSxROWS PROGRAM [ARGUMENT...]    keys KEY...    type TEXT    line TEXT    paste TEXT
wait TEXT...    text    png FILE    resize COLUMNSxROWS    stop
"""

import os
import sys

from .tmux import Tmux


def size(text):
    return tuple(map(int, text.split("x")))


def main(name=None, verb=None, *arguments):
    screen = Tmux(f"/tmp/gpudeck-screen-{os.getuid()}-{name}")
    verbs = {
        "start": lambda shape, *argv: screen.start(argv, size(shape)),
        "keys": screen.keys,
        "type": screen.type,
        "line": screen.line,
        "paste": screen.paste,
        "wait": lambda *texts: print(screen.wait_for(*texts), end=""),
        "text": lambda: print(screen.text(), end=""),
        "png": screen.screenshot,
        "resize": lambda shape: screen.resize(*size(shape)),
        "stop": screen.close,
    }
    if verb not in verbs:
        sys.exit(__doc__)
    try:
        verbs[verb](*arguments)
    except AssertionError as failure:
        sys.exit(str(failure))


main(*sys.argv[1:])
