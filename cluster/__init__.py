"""Where a sweep runs: Ray, its resources, and storage."""
