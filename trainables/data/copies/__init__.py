"""Find the copies of a photo: re-saved, resized, flipped, turned, brightened or greyed."""
