"""The commands, by topic. Each parses, calls the Python API and prints."""
