"""The YAML spaces that ship with Podium."""
