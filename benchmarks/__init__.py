"""Speed, memory and strength measurements."""
