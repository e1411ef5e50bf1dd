"""Every example in the docs runs, every link leads somewhere, and the generated parts are current."""

import re
import shutil
import subprocess
from decimal import Decimal

import nbclient
import nbformat
import pytest

import walkfold

from api_page import GROUPS, RETURNED_ONLY, paragraphs
from examples import BLOCK, ExampleError, needs_network, run_block, with_output
from exchange_server import exchanges
from generate import GENERATED, PAGES, page_with_output
from helpers import ROOT

ROUNDED = re.compile(r"\d+\.\d+|\d+(?=%)")


def rounded_like(stored, fresh):
    """Take each figure from `stored` where it is one last digit off, since rounding differs with the linear algebra."""
    stored_figures = iter(ROUNDED.findall(stored))

    def reconcile(match):
        figure = match[0]
        other = next(stored_figures, figure)
        last_digit = Decimal(1).scaleb(Decimal(figure).as_tuple().exponent)
        return other if abs(Decimal(other) - Decimal(figure)) <= last_digit else figure

    return ROUNDED.sub(reconcile, fresh)


def test_quoted_output_may_be_off_by_one_last_digit_of_a_rounded_figure_and_no_more():
    assert rounded_like("48.2% 53% 0.45 12", "48.1% 54% 0.47 13") == "48.2% 53% 0.47 13"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_in_order_and_print_what_is_quoted(page, no_pictures):
    stored = page.read_text("utf-8")
    assert rounded_like(stored, page_with_output(page)) == stored, "run make docs"


def test_the_examples_that_download_run_on_stand_in_exchanges(no_pictures, monkeypatch):
    blocks = [block for page in PAGES for block in BLOCK.finditer(page.read_text("utf-8"))]
    downloads = [block["code"] for block in blocks if block["language"] == "sh" and needs_network(block["code"])]
    assert downloads
    with exchanges(monkeypatch):
        for code in downloads:
            assert not re.search("yahoo:|alpaca:", code), "only the exchanges have stand-ins here"
            assert "BTC/USDT" in run_block("sh", code)


def page_that_quotes(marker, output):
    return f'```python\nprint("one\\n\\ntwo\\n\\nthree")\n```\n\n<!-- {marker} -->\n```text\n{output}\n```\n'


@pytest.mark.parametrize(
    ("marker", "output"), [("output", "one\n\ntwo\n\nthree"), ("output: thr; one", "one\n\nthree")]
)
def test_stale_output_is_replaced_by_the_paragraphs_that_a_page_names(marker, output):
    assert with_output(page_that_quotes(marker, "stale")) == page_that_quotes(marker, output)


@pytest.mark.parametrize(
    "page",
    [
        page_that_quotes("output: four", "four"),
        "```sh\nwalkfold inspect missing.csv\n```\n",
        "```sh\nwalkfold inspect demo  # exits 2\n```\n",
    ],
    ids=["missing phrase", "failure", "unexpected success"],
)
def test_an_example_that_does_not_do_what_its_page_says_is_an_error(page):
    with pytest.raises(ExampleError):
        with_output(page)


def anchors(page):
    """Those of its headings, as GitHub makes them: a repeat gets a number."""
    titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")))
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{slug}-{repeat}" if repeat else slug for slug in slugs for repeat in range(slugs.count(slug))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_generated_files_are_current(path):
    assert GENERATED[path]() == path.read_text("utf-8"), "run make docs"


def test_the_api_page_has_every_public_name_once():
    assert sorted(" ".join(GROUPS.values()).split()) == sorted([*walkfold.__all__, *RETURNED_ONLY])


def test_a_docstring_becomes_markdown():
    docstring = "Add ``a``.\n\nParameters\n----------\na, b : int\n    Two\n    lines.\nc\n    Untyped."
    expected = ["Add `a`.\n", "*Parameters*\n\n- `a, b` (int): Two lines.\n- `c`: Untyped.\n"]
    assert list(paragraphs(docstring)) == expected


def shown(book):
    """The text of each output, which for a chart only names its size."""
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    return "\n".join(output.data["text/plain"] for output in outputs if output.output_type == "execute_result")


def test_the_notebook_shows_what_it_would_now_and_the_conclusions_that_it_describes():
    stored, fresh = (nbformat.read(ROOT / "docs/example.ipynb", as_version=4) for _ in range(2))
    nbclient.execute(fresh, timeout=300)
    assert rounded_like(shown(stored), shown(fresh)) == shown(stored), "run make docs"
    conclusions = re.findall(r"(?m)^(Edge|Suspect|No edge|Inconclusive):", shown(fresh))
    assert conclusions == ["Inconclusive", "Inconclusive", "Edge", "Inconclusive"]
    assert sum("image/png" in output.get("data", {}) for cell in fresh.cells for output in cell.get("outputs", ())) == 2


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
