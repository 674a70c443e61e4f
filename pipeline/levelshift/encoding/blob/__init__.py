"""Reading and writing a model as a blob."""
