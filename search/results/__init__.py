"""Read what runs found. Nothing here imports torch or Ray."""
