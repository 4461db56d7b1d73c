"""Use a finished model: load, predict, evaluate, explain and export it."""
