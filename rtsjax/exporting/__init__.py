"""Export formats, and how well an export agrees with its policy."""
