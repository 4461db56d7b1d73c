"""Backbones, their cuts, and the layers that Podium puts on top."""
