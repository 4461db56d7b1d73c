"""The search for single models, on Ray Tune and Optuna."""
