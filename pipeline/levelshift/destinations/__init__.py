"""Where a run's packages go, and how they are written there. `protocol` says what a destination is."""
