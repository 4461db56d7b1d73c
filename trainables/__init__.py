"""What one worker does: data, models, the fit loop and inference. Nothing here imports Ray."""
