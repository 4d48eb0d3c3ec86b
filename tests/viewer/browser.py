"""Headless Chromium, driven over its DevTools protocol with real key presses and mouse moves."""

import contextlib
import itertools
import json
import os
import subprocess
import time

import psutil
from websockets.sync.client import connect

DEADLINE = 120  # Seconds, for anything that is waited for.
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-port=0",
    "--window-size=1400,900",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# Animation frames come only from `Browser.animate`, so that no test depends on real time.
HELD_CLOCK = """
let pendingFrame = null;
requestAnimationFrame = callback => { pendingFrame = callback; return 1; };
cancelAnimationFrame = () => { pendingFrame = null; };
"""
ALT, SHIFT = 1, 8


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE
    while not (found := condition()):
        assert time.monotonic() < deadline, "The browser did not get there."
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def chromium(profile):
    command = ["chromium", *FLAGS, f"--user-data-dir={profile}", "about:blank"]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        address = profile / "DevToolsActivePort"
        port, path = wait_for(lambda: address.exists() and address.read_text().split())
        url = f"ws://127.0.0.1:{port}{path}"
        with connect(url, proxy=None, open_timeout=DEADLINE, max_size=None) as socket:
            yield Browser(socket)
    finally:
        process.terminate()
        process.wait(DEADLINE)


class Browser:
    """One tab. `errors` collects what its scripts throw."""

    def __init__(self, socket):
        self.errors = []
        self._socket = socket
        self._numbers = itertools.count()
        self._session = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        self.call("Runtime.enable")
        self.call("Page.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=HELD_CLOCK)

    def call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params}
        self._socket.send(json.dumps(request | self._session))
        return self._receive("id", number)["result"]

    def _receive(self, key, value):
        while (message := json.loads(self._socket.recv(DEADLINE))).get(key) != value:
            if message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message["params"]["exceptionDetails"])
        assert "error" not in message, message
        return message

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, script):
        wait_for(lambda: self.evaluate(script) or self.errors)

    def open(self, file, link=""):
        # With a new query, the page loads anew even if only the link has changed.
        self.call("Page.navigate", url=f"{file.as_uri()}?{next(self._numbers)}{link}")
        self._receive("method", "Page.loadEventFired")
        self.wait_until("document.getElementById('time').textContent")

    def get(self, selector, name="textContent"):
        return self.evaluate(f"document.querySelector({selector!r}).{name}")

    def rows(self, panel):
        rows = f"[...document.querySelectorAll('#{panel} tr')]"
        return self.evaluate(f"{rows}.map(row => [...row.cells].map(cell => cell.textContent))")

    def choose(self, selector, index):
        """Pick from a list, which keeps the focus."""
        self.get(selector, "focus()")
        self.get(selector, f"selectedIndex = {index}")
        self.get(selector, "dispatchEvent(new Event('change'))")

    def press(self, *keys, modifiers=0):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=modifiers)

    def point(self, selector, across, down=0.5, click=False):
        """Move the mouse to these fractions of an element's width and height."""
        box = self.get(selector, "getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in ("mousePressed", "mouseReleased") if click else ():
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def pixel(self, across, down):
        """The board's colour at these fractions of its width and height."""
        place = f"{across} * board.width, {down} * board.height"
        return self.evaluate(f"[...pen.getImageData({place}, 1, 1).data.slice(0, 3)]")

    def animate(self, *milliseconds):
        for now in milliseconds:
            self.evaluate(f"pendingFrame({now})")
