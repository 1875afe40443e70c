"""Print docs/api.md from the signatures and docstrings of the public names.

./marl shell -- python tools/api_page.py > docs/api.md
"""

import ast
import inspect
import re
import textwrap
from typing import Any

import marl
import marl.extend
from marl_core import solvers
from marl_core.settings.base import SettingsSection

SOLVER_NAMES = ("zero_sum", "nash", "correlated")


def parse_definition(value: Any) -> ast.FunctionDef | ast.ClassDef:
    source = inspect.getsource(getattr(value, "py_func", value))  # a kernel wraps its function
    definition = ast.parse(textwrap.dedent(source)).body[0]
    assert isinstance(definition, ast.FunctionDef | ast.ClassDef)
    return definition


def format_signature(name: str, function: ast.FunctionDef) -> str:
    """Return the signature with the annotations as the source spells them."""
    parameters = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(function.args))
    result = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    if any(ast.unparse(item).endswith("property") for item in function.decorator_list):
        return f"{name}{result}"
    return f"{name}({parameters}){result}"


def format_docstring(definition: ast.FunctionDef | ast.ClassDef) -> str:
    """Convert a Google-style docstring to Markdown, in which each section is a list."""
    text = ast.get_docstring(definition) or ""
    text = re.sub(r"\n {8}\s*", " ", text)
    text = re.sub(r"^(Args|Attributes|Returns|Raises|Yields):$", r"*\1:*\n", text, flags=re.M)
    text = re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.M)
    return re.sub(r"^ {4}", "", text, flags=re.M)


def print_function(name: str, function: ast.FunctionDef, heading: str) -> None:
    print(f"\n{heading} `{name}`\n\n```python\n{format_signature(name, function)}\n```")
    if docstring := format_docstring(function):
        print(f"\n{docstring}")


def print_fields(value: type, definition: ast.ClassDef) -> None:
    """Print the class's annotated attributes as the source has them, with their comments."""
    lines = textwrap.dedent(inspect.getsource(value)).splitlines()
    field_lines = []
    for statement in definition.body:
        if isinstance(statement, ast.AnnAssign) and ast.unparse(statement.target)[0] != "_":
            start = statement.lineno - 1
            while lines[start - 1].lstrip().startswith("#"):
                start -= 1
            field_lines += lines[start : statement.end_lineno]
    if field_lines:
        fields = textwrap.dedent("\n".join(field_lines))
        print(f"\n```python\n{fields}\n```")


def print_class(name: str, value: type) -> None:
    definition = parse_definition(value)
    print(f"\n### `{name}`\n\n{format_docstring(definition)}")
    if issubclass(value, SettingsSection):
        print("\n[Settings](settings.md) lists its fields.")
        return
    printed_names = set()
    for base in value.__mro__:
        if not base.__module__.startswith("marl"):
            continue
        definition = parse_definition(base)
        print_fields(base, definition)
        for member in definition.body:
            if not isinstance(member, ast.FunctionDef) or member.name in printed_names:
                continue
            is_public = not member.name.startswith("_") or member.name in ("__init__", "__call__")
            if is_public and ast.get_docstring(member):
                printed_names.add(member.name)
                print_function(f"{name}.{member.name}", member, "####")


def print_module(module: Any, names: Any, introduction: str) -> None:
    print(f"\n## `{module.__name__}`\n\n{introduction}")
    constants = []
    for name in sorted(names, key=str.lower):
        value = getattr(module, name)
        if inspect.ismodule(value):
            print(f"\n### `{name}`\n\n{inspect.getdoc(value)}")
            for member_name, member in vars(value).items():
                is_defined_here = getattr(member, "__module__", None) == value.__name__
                if (
                    is_defined_here
                    and not member_name.startswith("_")
                    and not inspect.isclass(member)
                ):
                    print_function(f"{name}.{member_name}", parse_definition(member), "####")
        elif inspect.isclass(value) and value.__module__.startswith("marl"):
            print_class(name, value)
        elif inspect.isfunction(value):
            print_function(name, parse_definition(value), "###")
        else:
            constants.append(f"`{name}`")
    if constants:
        print(f"\nThe module also has these constants and type aliases: {', '.join(constants)}.")


def main() -> None:
    print("# API reference\n\n`tools/api_page.py` generates this page from the code.")
    print("Names that are not listed here or elsewhere in the manual may change in any release.")
    print_module(marl, marl.__all__, "[Python](python.md) shows how to use these.")
    print_module(
        marl.extend, marl.extend.__all__, "[Extending](extending.md) shows how to use these."
    )
    print_module(solvers, SOLVER_NAMES, "[Games](games.md) shows how to use these.")


if __name__ == "__main__":
    main()
