"""record.py NAME COMMAND...: runs a benchmark, and puts what it prints under NAME's mark in docs/performance.md."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/performance.md"


def machine():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {system}"


def main(name, *command):
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(printed)
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.S)
    page, found = block.subn(lambda _: f"\n{printed.strip()}\n\nMachine: {machine()}.\n\n", PAGE.read_text(), count=1)
    if not found:
        sys.exit(f"{PAGE} needs the lines <!-- {name} --> and <!-- end -->")
    PAGE.write_text(page)


main(*sys.argv[1:])
