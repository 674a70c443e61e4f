"""The destination that is the catalogue itself."""
