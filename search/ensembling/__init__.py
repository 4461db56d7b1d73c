"""Ensembles: trained under Ray Train, or fitted on stored predictions."""
