"""How a budget is spent, worked out before Ray starts."""
