"""Experiments that answer a question: ablations, and tests across datasets."""
