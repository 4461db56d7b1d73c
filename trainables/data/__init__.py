"""From a user's files to labelled samples and cached pixels."""
