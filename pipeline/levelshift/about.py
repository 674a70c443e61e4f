"""The version of levelshift itself."""

__version__ = "0.4.0"
