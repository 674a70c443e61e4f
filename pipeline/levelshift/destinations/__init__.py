"""Where a run writes, besides the catalogue itself."""
