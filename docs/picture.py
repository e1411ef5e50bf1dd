"""Photograph the top of the demo's report for the README. It needs the test extra and Chromium."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

import walkfold

with TemporaryDirectory() as scratch, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1100, "height": 1380})
    page.goto((walkfold.backtest("demo").save(scratch) / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    page.wait_for_timeout(500)
    page.screenshot(path=Path(__file__).with_name("report.png"))
