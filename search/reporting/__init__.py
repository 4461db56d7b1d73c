"""`report.html`: a run, to look at."""
