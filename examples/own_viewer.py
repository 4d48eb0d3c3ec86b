"""A replay page for a game of your own: see docs/drawing.md for the commands."""

from rtsjax.viewer import Event
from rtsjax.viewer.single_game import Replays

from .single_game import Catch

DRAWING = """
function draw({frame: {ball, paddle, height}, seat}) {
  const [x, y] = [ball + 0.5, game.size[1] - height - 0.7];
  pen.fillStyle = "white";
  pen.fillRect(x - 0.2, y - 0.2, 0.4, 0.4);
  pen.fillStyle = colour(seat);
  pen.fillRect(paddle, game.size[1] - 0.5, 1, 0.5);
  label(height, x, y, {beside: 0.3});
  thing({x, y, radius: 0.2, text: () => `The ball, in column ${ball}`});
}
start({title: "Catch", draw});
"""


def events(before, after, time):
    gaps = [abs(state["ball"] - state["paddle"]) for state in (before, after)]
    if gaps[1] > gaps[0]:
        yield Event(time, "Mistakes", "{by} moved away from the ball", by=0)


class WatchedCatch(Catch):
    def tools(self):
        return Replays(self, DRAWING, size=(self.columns, self.columns + 1), events=events)
