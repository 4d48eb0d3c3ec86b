"""Strategy goals (z): their file, and the env wrapper that shows and rewards them."""
