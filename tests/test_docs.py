"""Every example in the docs runs, every link leads somewhere, and the generated parts are current."""

import re
import runpy
import shlex

import pytest

from helpers import ROOT, prices

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(re.findall(r"(?s)```(python|sh)\n(.*?)```", page.read_text("utf-8")))
    if "walkfold" in code
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_the_example_runs(language, code, cli):
    prices(1250, [0.1]).rename_axis("Date").to_csv("prices.csv")
    prices(1250, seed=1).rename_axis("Date").to_csv("other.csv")
    if language == "python":
        exec(compile(code, "example", "exec"), {"__name__": "__main__"})
    for line in re.findall(r"(?m)^walkfold (.*)", code):
        outcome = cli(*shlex.split(line, comments=True))
        assert outcome.status == 0, outcome.err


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
