"""What can be searched: typed settings, their domains, and the loader for YAML spaces."""
