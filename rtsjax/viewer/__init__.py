"""The replay page that all games share."""
