"""Choose the model to ship: limits, ensembles within them, latency and scores."""
