"""Entry names in messages. An archive can give an entry a name of a megabyte."""

_LONGEST_NAME = 200


def shortened(name: str) -> str:
    """Cut an entry's name to fit a message. An archive can give an entry a name of a megabyte."""
    if len(name) <= _LONGEST_NAME:
        return name
    return name[:_LONGEST_NAME] + "…"
