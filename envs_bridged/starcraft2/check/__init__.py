"""The check of a user's install, and its report."""
