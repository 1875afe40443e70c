"""The generated pages of the manual match the code."""

import subprocess
import sys

import pytest

from support.files import REPOSITORY_ROOT


@pytest.mark.parametrize("page_name", ["api", "settings", "topics"])
def test_page_is_current(page_name):
    script = REPOSITORY_ROOT / f"tools/{page_name}_page.py"
    expected = subprocess.check_output([sys.executable, script], text=True)
    assert (REPOSITORY_ROOT / f"docs/{page_name}.md").read_text() == expected
