"""Every example in the docs runs, every link leads somewhere, and the generated parts are current."""

import re
import runpy
import shlex
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

import walkfold

from exchange_server import exchanges
from helpers import ROOT, prices

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def write_the_users_files():
    Path("stocks").mkdir()
    days = pd.bdate_range("2017-01-02", periods=750, name="Date")
    for seed, name in enumerate(("prices", "other", "future", *(f"stocks/{letter}" for letter in "ABCDE"))):
        prices(750, [0.1], seed, 4000 if name == "future" else 50, days).to_csv(f"{name}.csv")
    prices(300, index=pd.date_range("1995", periods=300, freq="MS"))["close"].rename("value").to_csv("cpi.csv")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_in_order_and_say_what_is_quoted(page, cli, no_pictures, monkeypatch):
    write_the_users_files()
    said, blocks = "", re.findall(r"(?s)```(python|sh|toml)\n(.*?)```|\n> ([^\n]*)", page.read_text("utf-8"))
    # The stand-ins stop the clock, which a replay needs.
    with exchanges(monkeypatch) if page.name == "recipes.md" else nullcontext():
        for language, code, quote in blocks:
            assert quote in said
            if file := re.match(r"# (\w+\.(py|toml))\n", code):
                Path(file[1]).write_text(code)
            elif language == "python":
                exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
            for script in re.findall(r'(?m)^python -c "(.*)"', code):
                exec(script, {})
            for line in re.findall(r"(?m)^walkfold (.*)", code):
                outcome = cli(*shlex.split(line, comments=True))
                assert outcome.status == 0, f"{line}: {outcome.err}"
                said = " ".join(outcome.out.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_generated_docs_are_current(demo):
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["options_page"]() == (ROOT / "docs/options.md").read_text("utf-8"), "run make docs"
    assert generator["readme"](demo) == (ROOT / "README.md").read_text("utf-8"), "run make docs"
    assert generator["keywords_stub"]() == (ROOT / "walkfold/config/keywords.pyi").read_text("utf-8"), "run make docs"


def test_every_public_name_is_listed():
    table = "".join(
        line.split("|")[1] for line in (ROOT / "docs/api.md").read_text("utf-8").splitlines() if "|" in line
    )
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(walkfold.__all__)


def test_the_notebook_runs_and_shows_what_it_would_now():
    stored, fresh = (nbformat.read(ROOT / "docs/example.ipynb", as_version=4) for _ in range(2))
    nbclient.execute(fresh, timeout=300)

    def backtest_shown(book):
        return next(cell for cell in book.cells if "walkfold.backtest" in cell.source).outputs[-1].data["text/plain"]

    assert backtest_shown(fresh) == backtest_shown(stored), "run make docs"
    assert sum("image/png" in output.get("data", {}) for cell in fresh.cells for output in cell.get("outputs", ())) == 3


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"), [("sw", "sweep"), ("paper sta", "status"), ("run --thr", "--threshold-bps")]
)
def test_bash_completes(cli, typed, offered):
    words = f"COMP_WORDS=(walkfold {typed}); COMP_CWORD={len(typed.split())}"
    script = f'{cli("completion", "bash").out}\n{words}; _shtab_walkfold; echo "${{COMPREPLY[@]}}"'
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout.split() == [
        offered
    ]
