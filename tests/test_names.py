"""The rules for names in the source that no linter holds."""

import ast
import pkgutil
from collections import Counter
from pathlib import Path

import levelshift

SOURCE = Path(levelshift.__file__).parent


def test_no_two_classes_share_a_name():
    # The game's models keep their name from one generation to the next.
    files = [file for file in SOURCE.rglob("*.py") if file.relative_to(SOURCE).parts[0] != "versions"]
    nodes = [node for file in files for node in ast.parse(file.read_text()).body]
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_no_module_hides_a_name_of_the_api():
    """Importing `levelshift.history` as a package would replace the function of that name."""
    modules = {module.name for module in pkgutil.iter_modules(levelshift.__path__)}
    assert "run" in modules and not modules & set(levelshift.__all__)
