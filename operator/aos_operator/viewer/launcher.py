"""Opens the viewer in the user's browser."""

import atexit
import html
import os
import sys
import tempfile
import webbrowser
from pathlib import Path
from threading import Thread, Timer

_FILE_LIFETIME_SECONDS = 60


def open_in_browser(url: str) -> None:
    """Other users can read a browser's command line, so it gets a private file that leads on to the URL."""
    # Without a screen, the browser would be one that takes over the terminal and runs no scripts.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return
    # A browser in a snap, as on Ubuntu, can read neither /tmp nor hidden files.
    folder = Path.home() if os.access(Path.home(), os.W_OK) else None
    file = tempfile.NamedTemporaryFile("w", dir=folder, prefix="aos-viewer-", suffix=".html")  # noqa: SIM115
    file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">')
    file.flush()
    atexit.register(file.close)
    opener = Thread(target=webbrowser.open, args=[Path(file.name).as_uri()])
    for thread in (opener, Timer(_FILE_LIFETIME_SECONDS, file.close)):
        thread.daemon = True
        thread.start()
