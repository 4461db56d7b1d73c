"""The run folder: its records, and the leaderboard that is built from them."""
