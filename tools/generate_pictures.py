"""Make the README's pictures, of the HTML page and of the call tree in a terminal, from one real run.

Run it with `make pictures`, on an idle machine.
"""

import base64
import contextlib
import io
import os
import pty
import subprocess
import tempfile
import termios
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from tests.browser import open_browser, use_colours
from tests.support import HWMON, ROOT, wait_until

PICTURES = ROOT / "docs" / "pictures"
FUNCTIONS = ("step", "forces", "attract", "springs", "move", "energy")
COLUMNS = 100
WINDOW = {"width": 1280, "height": 3000, "deviceScaleFactor": 1.5, "mobile": False}
# Black, red, green, yellow, blue, magenta, cyan and white. Faint text is halfway to the background.
COLOURS = ["1a2029", "ff8b85", "62d392", "f0bb62", "7db1ff", "d6569b", "62c8e8", "ffffff"]
DARK = TerminalTheme((60, 68, 80), (240, 244, 250), [tuple(bytes.fromhex(colour)) for colour in COLOURS])
TERMINAL = """<!DOCTYPE html><meta charset="utf-8"><body style="margin: 0">
<pre style="display: inline-block; margin: 0; padding: 18px 20px;
font: 14px/1.2 'DejaVu Sans Mono', monospace; color: {foreground}; background: #1a2029">{code}</pre>"""


def measure(saved):
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    functions = [word for name in FUNCTIONS for word in ("-f", name)]
    command = [*HWMON, "-o", saved, "-e", "task-clock", *functions, "build/particles"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def terminal_as_html(saved):
    """hwmon uses colours only on a terminal, so it is given one."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, COLUMNS))
    environment = os.environ | {"TERM": "xterm-256color", "NO_COLOR": ""}
    output = b""
    with subprocess.Popen([*HWMON, "--report", saved], stdout=theirs, cwd=ROOT, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError):  # A terminal's end of file is EIO.
            while chunk := os.read(ours, 4096):
                output += chunk
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.from_ansi(output.decode().replace("\r\n", "\n").rstrip()))
    return console.export_html(theme=DARK, code_format=TERMINAL, inline_styles=True)


def photograph(browser, page, last, name, width=None):
    """The page from its top to the end of the element that `last` selects. By default, as wide as that."""
    browser.get(page.as_uri())
    wait_until(lambda: not browser.find_elements("css selector", ".chosen [data-rows]"), "it is drawn")
    box = browser.find_element("css selector", last).rect
    size = {"width": width or int(box["width"]), "height": int(box["y"] + box["height"])}
    picture = browser.execute_cdp_cmd(
        "Page.captureScreenshot", {"clip": {"x": 0, "y": 0, "scale": 1, **size}}
    )
    (PICTURES / name).write_bytes(base64.b64decode(picture["data"]))


def main():
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        saved, page, tree = (Path(directory) / name for name in ("run.json", "page.html", "tree.html"))
        measure(saved)
        subprocess.run([*HWMON, "--report", saved, "-o", page], cwd=ROOT, check=True)
        tree.write_text(terminal_as_html(saved))
        with open_browser() as browser:
            use_colours(browser, "light")
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", WINDOW)
            browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
            photograph(browser, page, ".chosen .histogram + div", "page.png", WINDOW["width"])
            photograph(browser, tree, "pre", "tree.png")


if __name__ == "__main__":
    main()
