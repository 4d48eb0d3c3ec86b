"""Games that run on their real engine, behind a host callback."""
