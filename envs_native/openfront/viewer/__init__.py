"""What the native replays and the engine's records share: the page, the video and their story."""
