"""Generated shortcuts for the usual value. Without them the results are the same, only slower."""
