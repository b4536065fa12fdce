"""The Python blocks of the README and of each manual page run, in order."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", BLOCKS)
def test_python_blocks_run(page):
    exec(compile("\n".join(BLOCKS[page]), page, "exec"), {"__name__": "__main__"})
