"""The manual's Python blocks run, its links lead somewhere, and the README's output is real."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = sorted({*MANUAL, *ROOT.glob("*.md"), *(ROOT / "benchmarks").glob("*.md")})


def name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


def without_estimates(text):
    """Blank the figures that depend on the platform's rounding, through the sampler."""
    return re.sub(r"(about|at most) [\d.]*\d", r"\1", text).splitlines()


@pytest.mark.parametrize("page", [page for page in MANUAL[1:] if blocks(page, "python")], ids=name)
def test_python_blocks_run(page):
    run(page)


def test_the_readme_shows_what_its_example_prints(capsys):
    run(MANUAL[0])
    shown = without_estimates(blocks(MANUAL[0], "text")[0].removesuffix("...\n"))
    assert without_estimates(capsys.readouterr().out)[: len(shown)] == shown


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(
        r"\]\((?!http|gallery/)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
