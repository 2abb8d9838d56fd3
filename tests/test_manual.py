"""The code in the README and the manual runs."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = ["tutorial", "api", "smoothing", "failures", "saving", "frameworks", "migrating", "architecture"]
PAGES += ["training"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_code_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/models", tmp_path / "models"))
    blocks = re.findall(
        r"^```(python|dsl)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    assert blocks
    names = {}
    for language, text in blocks:
        if language == "dsl":  # its first line is a comment with the file's name
            Path(text.split()[1]).write_text(text)
        else:
            exec(compile(text, page, "exec"), names)
