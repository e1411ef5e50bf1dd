"""The scripts that a page carries within itself."""

from importlib.resources import files


def script(name: str) -> str:
    """Return the text of one of this package's scripts."""
    return files("walkfold.report").joinpath(name).read_text("utf-8")
