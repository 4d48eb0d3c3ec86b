"""A tab of headless Chromium, driven by Playwright with real key presses and mouse moves."""

import itertools
from importlib import resources

from rtsjax.viewer import replay_page

SIZES = [(700, 900), (960, 950), (1280, 720), (1920, 1080)]
# Animation frames come only from `Tab.animate`, so that no test depends on real time.
HELD_CLOCK = """
window.pendingFrame = null;
window.realFrame = requestAnimationFrame.bind(window);
requestAnimationFrame = callback => { pendingFrame = callback; return 1; };
cancelAnimationFrame = () => { pendingFrame = null; };
"""
# Each text that is painted on a canvas since it was last cleared, with its ink's box in pixels.
TEXT_SPY = """
window.paintedTexts = [];
const {fillText, reset} = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.reset = function () { paintedTexts = []; reset.call(this); };
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const [ink, {a, d, e, f}] = [this.measureText(text), this.getTransform()];
  paintedTexts.push({
    text,
    size: a * parseFloat(/[\\d.]+px/.exec(this.font)),
    left: e + a * (x - ink.actualBoundingBoxLeft),
    right: e + a * (x + ink.actualBoundingBoxRight),
    top: f + d * (y - ink.actualBoundingBoxAscent),
    bottom: f + d * (y + ink.actualBoundingBoxDescent),
  });
  fillText.call(this, text, x, y);
};
"""
DRAWINGS = {
    "orbitwars": "envs_native.orbitwars.viewer",
    "openfront": "envs_native.openfront.viewer",
    "openra": "envs_bridged.openra",
}
# The policy of each game's recordings. It lost the first of them.
AGENTS = {"orbitwars": "pretrained:orbitwars", "openfront": "bold", "openra": "runs/clone"}


class Agent(str):
    """Stands in for the policy whose estimates a recorded game holds."""

    name = property(str)


class Tab:
    """`page` is Playwright's. `errors` collects what its scripts throw, and any request."""

    def __init__(self, page, folder):
        self.page = page
        self.errors = []
        self._folder = folder
        self._numbers = itertools.count()
        page.add_init_script(HELD_CLOCK + TEXT_SPY)
        page.goto("about:blank")
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("request", lambda sent: sent.url.startswith("file:") or self.errors.append(sent))

    def show(self, game, stories, link="", agent="agent"):
        self.open(self.write(game, stories, agent), link)

    def write(self, game, stories, agent="agent"):
        """A page of stories. `game` is one of DRAWINGS, or a drawing itself."""
        if game in DRAWINGS:
            game = (resources.files(DRAWINGS[game]) / "viewer.js").read_text("utf-8")
        estimated = any(player.win for story in stories for player in story.players)
        file = self._folder / f"{next(self._numbers)}.html"
        file.write_text(replay_page(game, stories, Agent(agent) if estimated else None), "utf-8")
        return file

    def open(self, file, link=""):
        # With a new query, the page loads anew even if only the link has changed.
        self.page.goto(f"{file.as_uri()}?{next(self._numbers)}{link}")
        self.wait_until("window.onkeydown")

    def reload(self):
        self.page.reload()
        self.wait_until("window.onkeydown")

    def resize(self, width, height):
        if self.page.viewport_size != {"width": width, "height": height}:
            self.page.set_viewport_size({"width": width, "height": height})
            self.evaluate("new Promise(done => realFrame(() => realFrame(done)))")

    def evaluate(self, script):
        return self.page.evaluate(script)

    def wait_until(self, script):
        for _ in range(1000):
            if self.evaluate(f"Boolean({script})"):
                return
            assert not self.errors
            self.page.wait_for_timeout(10)
        raise AssertionError(f"The page never got to {script}.")

    def get(self, selector, name="textContent"):
        return self.evaluate(f"document.querySelector({selector!r}).{name}")

    def all(self, selector, name="textContent"):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => e.{name})")

    def box(self, selector):
        return self.get(selector, "getBoundingClientRect().toJSON()")

    def rows(self, panel):
        """The cells of a table. A player's begins with the seat in its swatch."""
        rows = f"[...document.querySelectorAll('#{panel} tr')]"
        cells = "[...row.cells].map(cell => cell.textContent.replaceAll('\\xa0', ' '))"
        return self.evaluate(f"{rows}.map(row => {cells})")

    def events(self):
        """The listed events, each as its time and its text."""
        return [*zip(self.all("#events time"), self.all("#events p > span"), strict=True)]

    def choose(self, selector, index):
        """Pick from a list, which keeps the focus."""
        self.get(selector, "focus()")
        self.get(selector, f"selectedIndex = {index}")
        self.get(selector, "dispatchEvent(new Event('change'))")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def place(self, selector, across=0.5, down=0.5):
        """These fractions of an element's width and height, once it is in view."""
        self.get(selector, "scrollIntoView({block: 'nearest'})")
        box = self.box(selector)
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def point(self, selector, across=0.5, down=0.5):
        self.page.mouse.move(*self.place(selector, across, down))

    def click(self, selector, across=0.5, down=0.5):
        self.page.mouse.click(*self.place(selector, across, down))

    def on_board(self, x, y):
        """Where a place of the board is on the canvas, when the whole board is shown."""
        canvas = self.evaluate("[board.clientWidth, board.clientHeight]")
        size = self.evaluate("game.size")
        scale = min(canvas[0] / size[0], canvas[1] / size[1])
        return canvas[0] / 2 + scale * (x - size[0] / 2), canvas[1] / 2 + scale * (y - size[1] / 2)

    def point_at(self, x, y):
        """Move the mouse to a place of the board, and return the tooltip."""
        left, top = self.place("#board", 0, 0)
        across, down = self.on_board(x, y)
        self.page.mouse.move(left + 1 + across, top + 1 + down)  # It has a border.
        return self.tip()

    def tip(self):
        return self.evaluate("tip.hidden ? '' : tip.textContent")

    def pixel(self, x, y):
        """The colour at a place of the board."""
        across, down = map(int, self.on_board(x, y))
        return self.evaluate(f"[...pen.getImageData({across}, {down}, 1, 1).data.slice(0, 3)]")

    def texts(self):
        """What is written on the board: text, size, left, right, top and bottom."""
        return self.evaluate("paintedTexts")

    def animate(self, *milliseconds):
        for now in milliseconds:
            self.evaluate(f"pendingFrame({now})")
