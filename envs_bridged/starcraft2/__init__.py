"""StarCraft II, over Blizzard's protocol. It has been run against captures, not the game."""
