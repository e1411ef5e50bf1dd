"""Rewrite the generated parts of the docs: the references, the editors' stub, and the output that each page quotes.

`python docs/generate.py tutorial.md` runs only that page's examples.
"""

import inspect
import sys
import textwrap
from contextlib import chdir
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory

import walkfold
from walkfold.cli.commands import COMMANDS
from walkfold.cli.paper import ACTIONS
from walkfold.config import flag
from walkfold.config.base import describe_option
from walkfold.config.commands import POSITIONAL
from walkfold.config.signatures import keyword_options

from api_page import api_page
from examples import with_output
from samples import write_samples

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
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
    """List the options by section. Each section names the commands that most of its options are for."""
    users = {}
    for user, command in (COMMANDS | {f"paper {name}": action for name, action in ACTIONS.items()}).items():
        for group in command.groups:
            for name, field in group.declared().items():
                if name not in command.without:
                    users.setdefault((group.__doc__, name, describe_option(field), field.title), []).append(user)
    lines = [INTRODUCTION]
    for title in dict.fromkeys(key[0] for key in users):
        section = {key[1:]: tuple(commands) for key, commands in users.items() if key[0] == title}
        usual = mode(section.values())
        lines += [f"## {title}\n", f"For {listed(usual)}.\n", "| Option | Meaning |", "|---|---|"]
        for (name, text, value), commands in section.items():
            usage = value if name in POSITIONAL else f"{flag(name)} {value}".strip()
            lines.append(f"| `{usage}` | {text}{exceptions(commands, usual)} |")
        lines.append("")
    return "\n".join(lines)


def exceptions(commands, usual):
    """Say which commands take an option, where they are not those of its section."""
    if commands == usual:
        return ""
    missing = [command for command in usual if command not in commands]
    if set(commands) < set(usual) and len(missing) < len(commands):
        return f" Not for {listed(missing)}."
    return f" For {listed(commands)}."


def listed(commands):
    return ", ".join(f"`{command}`" for command in commands)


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


def page_with_output(page):
    """Run a page's examples on the sample files, in a scratch folder."""
    with TemporaryDirectory() as folder, chdir(folder):
        write_samples(folder)
        return with_output(page.read_text(encoding="utf-8"))


def main(names):
    for path, make in GENERATED.items():
        path.write_text(make(), encoding="utf-8")
    for page in PAGES:
        is_wanted = page.name in names or not names
        if is_wanted and "<!-- output" in page.read_text(encoding="utf-8"):
            print(page.name, flush=True)
            page.write_text(page_with_output(page), encoding="utf-8")


GENERATED = {
    DOCS / "options.md": options_page,
    DOCS / "api.md": api_page,
    DOCS.parent / "walkfold/config/keywords.pyi": keywords_stub,
}

if __name__ == "__main__":
    main(sys.argv[1:])
