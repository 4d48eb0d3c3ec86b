"""The fixed numbers of Orbit Wars, and the layout of our arrays. Submissions hold a copy."""

BOARD = 100.0
CENTRE = 50.0
SUN_RADIUS = 10.0
ORBIT_LIMIT = 50.0  # A planet orbits if it lies wholly within this distance of the sun.
LAUNCH_GAP = 0.1  # A fleet starts this far above its planet.
NOWHERE = -99.0  # Both coordinates of a body that is not on the board.
COMET_STEPS = (50, 150, 250, 350, 450)
COMET_PATH = 40  # The longest path. It is shorter than the gap between spawns.

SEATS = 4
PLANETS = 44  # Maps have up to 40. The padding makes BODIES a multiple of the SIMD width.
BODIES = PLANETS + 4  # The planets in Kaggle's order, then the four comets of the moment.

MAX_MOVES = 10_000  # Of one player in one turn. The table of orders grows with them.
FAILED = ("ERROR", "INVALID", "TIMEOUT")  # Kaggle's statuses for an agent that is out.
# Kaggle's other games import litellm, which would download a price list.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
