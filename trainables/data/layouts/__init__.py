"""The forms in which people keep labelled images: class folders and tables."""
