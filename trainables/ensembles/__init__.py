"""The mathematics of each ensemble method, over arrays."""
