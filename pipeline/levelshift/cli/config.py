"""`--config FILE`: TOML with the options' names, as defaults that flags override."""

import os

import click

from levelshift.errors import UsageError

_ONE_OFF = ("config", "run", "since", "help", "path", "paths", "document", "before", "raw")
"""The parameters that belong to a single call, and so cannot be keys of a config file."""


def load_config(context: click.Context, _: click.Parameter, path: str | None) -> None:
    """Make a config file's values the defaults of this command's options.

    One file can serve several commands, so a key is wrong only if no command has it.
    """
    if path is None:
        return
    path = os.path.expanduser(path)
    import difflib
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            values = tomllib.loads(file.read())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; give --config a TOML file") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}") from None
    parameters, defaults = _parameters(context), {}
    for key, value in values.items():
        if (parameter := parameters.get(key.replace("_", "-"))) is None:
            close = difflib.get_close_matches(key.lower(), parameters, 1)
            hint = (
                f"did you mean '{close[0]}'?" if close else "the keys are the options' names, and 'catalogue'"
            )
            raise UsageError(f"{path} has the unknown key '{key}'; {hint}")
        if parameter.name in defaults:
            raise UsageError(f"{path} gives '{key}' twice; remove one")
        defaults[parameter.name] = _convert(parameter, value, path, key)
    if context.command.name == "rollback":
        defaults.pop("to", None)  # that is the release to upgrade to, and a rollback must be told its own
    context.default_map = defaults


def _parameters(context: click.Context) -> dict[str, click.Parameter]:
    group = context.find_root().command
    assert isinstance(group, click.Group)
    commands = [
        command for command in group.commands.values() if any(p.name == "config" for p in command.params)
    ]
    named = (
        (parameter.opts[0].lstrip("-"), parameter) for command in commands for parameter in command.params
    )
    return {key: parameter for key, parameter in named if key not in _ONE_OFF}


def _convert(parameter: click.Parameter, value: object, path: str, key: str) -> object:
    """Check and convert one value.

    It is made text first, so that click treats it exactly as it treats a flag's.
    """
    values = value if isinstance(value, list) and parameter.multiple else [value]
    is_flag = isinstance(parameter, click.Option) and parameter.is_flag
    if any(isinstance(item, list | dict) or isinstance(item, bool) != is_flag for item in values):
        raise UsageError(f"{path}: '{key}' takes {_expected(parameter, is_flag=is_flag)}")
    texts = [str(item) for item in values]
    if isinstance(parameter.type, click.Path):
        texts = [text and os.path.join(os.path.dirname(path), os.path.expanduser(text)) for text in texts]
    try:
        converted = [parameter.type.convert(text, None, None) for text in texts]
    except click.BadParameter as error:
        raise UsageError(f"{path}: '{key}': {error.message}") from None
    return converted if parameter.multiple else converted[0]


def _expected(parameter: click.Parameter, *, is_flag: bool) -> str:
    if is_flag:
        return "true or false"
    return "a string or a list of strings" if parameter.multiple else "one string or number"
