"""Reading and writing a model as JSON."""
