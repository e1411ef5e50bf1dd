"""Rewrite the generated parts of the docs: the option reference, and the README's sample output."""

import re
from pathlib import Path

import walkfold
from walkfold.cli.arguments import describe_option
from walkfold.cli.main import COMMANDS
from walkfold.config import flag

DOCS = Path(__file__).parent
INTRODUCTION = """# Options

Each option is a flag, a key of a TOML file given with `--config`, and a keyword argument in Python, where dashes become
underscores. Flags and arguments override the file, and the value `default` undoes what it sets. A relative path in a
file counts from that file's folder. An option that is unknown, or does not apply to the chosen model or signal, is an
error.

This page is written by `make docs`.
"""


def options_page():
    users = {}
    for command, module in COMMANDS.items():
        actions = {f"{command} {action}": groups for action, (_, groups) in getattr(module, "ACTIONS", {}).items()}
        for user, groups in (actions or {command: module.GROUPS}).items():
            for group in groups:
                for name, field in group.declared().items():
                    if name not in getattr(module, "WITHOUT", ()):
                        users.setdefault((group.__doc__, name, describe_option(field), field.title), []).append(user)
    lines = [INTRODUCTION]
    for title in dict.fromkeys(key[0] for key in users):
        lines += [f"## {title}\n", "| Option | Meaning | Commands |", "|---|---|---|"]
        for (group, name, text, value), commands in users.items():
            if group == title:
                usage = value if name == "data" else f"{flag(name)} {value}".strip()
                lines.append(f"| `{usage}` | {text} | {', '.join(commands)} |")
        lines.append("")
    return "\n".join(lines)


def readme(demo):
    text = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    block = r"(?s)(<!-- output: walkfold run demo -->\n```text\n).*?(```)"
    return re.sub(block, lambda match: f"{match[1]}{demo}\n{match[2]}", text, count=1)


if __name__ == "__main__":
    (DOCS / "options.md").write_text(options_page(), encoding="utf-8")
    (DOCS.parent / "README.md").write_text(readme(walkfold.backtest("demo")), encoding="utf-8")
