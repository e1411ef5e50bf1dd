"""Rewrite the generated parts of the docs: the option reference, the README's output, and the editors' stub."""

import inspect
import re
import textwrap
from pathlib import Path

import walkfold
from walkfold.cli.commands import COMMANDS
from walkfold.cli.paper import ACTIONS
from walkfold.config import flag
from walkfold.config.base import describe_option
from walkfold.config.commands import POSITIONAL
from walkfold.config.signatures import keyword_options

DOCS = Path(__file__).parent
INTRODUCTION = """# Options

Each option is a flag, a key of a TOML file given with `--config`, and a keyword argument in Python, where dashes become
underscores. Flags and arguments override the file, and the value `default` undoes what it sets. A relative path in a
file counts from that file's folder. An option that is unknown, or does not apply to the chosen model or signal, is an
error.

For completion in bash, add `eval "$(walkfold completion bash)"` to `~/.bashrc`. For zsh, save the output of
`walkfold completion zsh` as `_walkfold` in a folder of your `fpath`.

This page is written by `make docs`.
"""


def options_page():
    users = {}
    for user, command in (COMMANDS | {f"paper {name}": action for name, action in ACTIONS.items()}).items():
        for group in command.groups:
            for name, field in group.declared().items():
                if name not in command.without:
                    users.setdefault((group.__doc__, name, describe_option(field), field.title), []).append(user)
    lines = [INTRODUCTION]
    for title in dict.fromkeys(key[0] for key in users):
        lines += [f"## {title}\n", "| Option | Meaning | Commands |", "|---|---|---|"]
        for (group, name, text, value), commands in users.items():
            if group == title:
                usage = value if name in POSITIONAL else f"{flag(name)} {value}".strip()
                lines.append(f"| `{usage}` | {text} | {', '.join(commands)} |")
        lines.append("")
    return "\n".join(lines)


def keywords_stub():
    """Editors read no signature that is made at run time, so each function's options are written out as a TypedDict."""
    public = [getattr(walkfold, name) for name in walkfold.__all__] + list(vars(walkfold.PaperAccount).values())
    functions = [thing for thing in public if inspect.isfunction(thing) and hasattr(thing, "option_groups")]
    groups, classes = {}, []
    for function in functions:
        fields, bases = keyword_options(function), []
        for group in function.option_groups:
            taken = {name: field for name, field in group.declared().items() if name in fields}
            left_out = sorted(set(group.declared()) - {*taken, "data", "json"})
            bases.append("But".join([f"_{group.__name__}", *map(str.title, left_out)]))
            groups[bases[-1]] = taken
        name = function.__name__.title().replace("_", "")
        classes.append(f"class {name}(\n" + "".join(f"    {base},\n" for base in bases) + "): ...\n")
    lines = ['"""The keyword arguments of the public functions, for editors. It is written by ``make docs``."""\n']
    lines.append("from typing import Any, TypedDict\n")
    for name, fields in groups.items():
        lines.append(f"class {name}(TypedDict, total=False):")
        for key, field in fields.items():
            text = textwrap.fill(describe_option(field, in_python=True), 110, subsequent_indent="    ")
            lines += [f"    {key}: Any", f'    """{text}"""']
        lines.append("")
    return "\n".join([*lines, *classes])


def readme(demo):
    text = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    block = r"(?s)(<!-- output: walkfold run demo -->\n```text\n).*?(```)"
    return re.sub(block, lambda match: f"{match[1]}{demo}\n{match[2]}", text, count=1)


if __name__ == "__main__":
    (DOCS / "options.md").write_text(options_page(), encoding="utf-8")
    (DOCS.parent / "README.md").write_text(readme(walkfold.backtest("demo")), encoding="utf-8")
    (DOCS.parent / "walkfold/config/keywords.pyi").write_text(keywords_stub(), encoding="utf-8")
