"""Run the examples of a page, in order and in one folder, and fill in the output that it quotes.

A `sh` block runs its `walkfold` lines, each of which must exit 0, or as its comment says: `# exits 2`. A `python` block
runs as a script. A block that starts with a file's name, such as `# idea.toml`, is saved under that name.

A `text` block after `<!-- output -->` holds what the block before it printed. With `<!-- output: Sharpe; Edge: -->`, it
holds only the paragraphs in which one of those phrases occurs. A phrase that occurs in none is an error, so a page that
names a conclusion there cannot go on describing one that has changed.
"""

import io
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import walkfold
from walkfold.cli.main import main
from walkfold.config.options import VENDORS

BLOCK = re.compile(
    r"(?ms)^(?P<marker><!-- output(?:: (?P<phrases>[^\n]*))? -->\n)?```(?P<language>\w+)\n(?P<code>.*?)^```"
)


class ExampleError(Exception):
    """An example failed, or did not print what its page quotes."""


def with_output(page):
    """Run a page's examples in the working folder, and return its text with their output. Downloads are left out."""
    printed = ""

    def refresh(block):
        nonlocal printed
        if block["marker"]:
            return f"{block['marker']}```text\n{excerpt(printed, block['phrases'])}\n```"
        if not needs_network(block["code"]):
            printed = run_block(block["language"], block["code"])
        return block[0]

    return BLOCK.sub(refresh, page)


def needs_network(code):
    return any(vendor in code for vendor in VENDORS)


def run_block(language, code):
    """Return what a block prints."""
    if file := re.match(r"# (\w+\.(py|toml))\n", code):
        Path(file[1]).write_text(code, encoding="utf-8")
        return ""
    if language == "python":
        return run_script(code)
    if language == "sh":
        lines = code.replace("\\\n", " ").splitlines()
        return "\n\n".join(run_command(line) for line in lines if line.startswith("walkfold "))
    return ""


def run_script(code):
    # A reader would start a new process, which knows of no earlier trials.
    walkfold.forget_trials()
    with redirect_stdout(io.StringIO()) as out:
        exec(compile(code, "example", "exec"), {"__name__": "__main__"})
    return out.getvalue()


def run_command(line):
    walkfold.forget_trials()
    stated = re.search(r"# exits (\d)", line)
    expected = int(stated[1]) if stated else 0
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(shlex.split(line, comments=True)[1:])
    if status != expected:
        raise ExampleError(f"{line} exited {status}:\n{err.getvalue()}")
    # After a success, stderr only names the result folder, which has the time in its name.
    return out.getvalue() + (err.getvalue() if status else "")


def excerpt(printed, phrases):
    """Return the paragraphs that hold one of the phrases, which are separated by semicolons, or else all of them."""
    trimmed = "\n".join(line.rstrip() for line in printed.splitlines())
    paragraphs = re.split(r"\n{2,}", trimmed.strip("\n"))
    if phrases is None:
        return "\n\n".join(paragraphs)
    chosen = set()
    for phrase in phrases.split("; "):
        holding = {number for number, text in enumerate(paragraphs) if phrase in " ".join(text.split())}
        if not holding:
            raise ExampleError(f"The page quotes {phrase!r}, but the example printed:\n{printed}")
        chosen |= holding
    return "\n\n".join(paragraphs[number] for number in sorted(chosen))
