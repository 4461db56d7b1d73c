"""Podium beside AutoGluon and the plain recipe. Start at `__main__.py`."""
