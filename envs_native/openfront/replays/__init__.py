"""The native env's replays: recorded, stored, viewed and played again."""
