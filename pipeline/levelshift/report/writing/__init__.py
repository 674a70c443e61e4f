"""Writing a run's tables, its summary and its metrics."""
