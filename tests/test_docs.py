import re
import subprocess
import sys
from pathlib import Path

import pytest

from stream_ingest.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["README.md", "docs/configuration.md"])
def test_the_example_config_loads(page, tmp_path):
    (tmp_path / "config.toml").write_text(blocks(page, "toml")[0])
    assert load_config(tmp_path / "config.toml").table("web.requests").output_topic == "requests"


def test_the_example_transform_gives_the_row_shown(tmp_path):
    transform, row = blocks("docs/transforms.md", "json")
    (tmp_path / "orders.json").write_text(transform)
    command = [sys.executable, "-m", "stream_ingest", "try", "orders.json", "--max-age-days", "0"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == row
