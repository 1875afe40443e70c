"""The result tables are generated from the benchmarks' JSON files."""

import importlib.util
import json

import pytest

from support.files import REPOSITORY_ROOT

spec = importlib.util.spec_from_file_location(
    "results_page", REPOSITORY_ROOT / "tools/results_page.py"
)
results_page = importlib.util.module_from_spec(spec)
spec.loader.exec_module(results_page)

END_LINE = "<!-- end table -->\n"
SOURCE_LINE = "Measured with version 1.2.3 on 2 cores of Test CPU, by `python -m example 3`.\n"


def make_measurement(minimum, median, maximum):
    samples = [minimum, median, maximum]
    return {"unit": "Hz", "samples": samples, "median": median, "min": minimum, "max": maximum}


@pytest.fixture
def results_directory(tmp_path):
    content = {
        "command": "python -m example 3",
        "version": "1.2.3",
        "machine": {"cpu": "Test CPU", "core_count": 2},
        "measurements": {
            "batched": make_measurement(19_960, 21_949, 123_456),
            "plain PyTorch": make_measurement(1499.5, 1500, 1502),
            "batched / plain PyTorch": make_measurement(9.996, 14.63, None),
        },
        "notes": {"run count": 32},
    }
    (tmp_path / "multi_seed.json").write_text(json.dumps(content))
    return tmp_path


@pytest.mark.parametrize("path", results_page.PAGE_PATHS, ids=lambda path: path.name)
def test_committed_page_is_current(path):
    page = path.read_text()
    assert page == results_page.render_page(page)


@pytest.mark.parametrize(
    ("value", "decimals", "expected"),
    [
        (1_423_456, None, "1,420,000"),
        (999.7, None, "1,000"),
        (9.996, None, "10.0"),
        (1.8, None, "1.80"),
        (-0.029149, None, "-0.0291"),
        (2.5e-7, None, "2.50e-07"),
        (0, None, "0"),
        (12.8, 2, "12.80"),
        (1234.4, 0, "1,234"),
        (None, 2, "not finite"),
    ],
)
def test_number_format(value, decimals, expected):
    assert results_page.format_number(value, decimals) == expected


def test_only_the_text_between_the_markers_is_replaced(results_directory):
    head = "Before.\n<!-- table: multi_seed -->\n"
    tail = END_LINE + "After.\n"
    table = (
        "| 32 batched DQN runs | Plain PyTorch loop | Ratio |\n"
        "|---|---|---|\n"
        "| 21,900 (20,000 to 123,000) | 1,500 | 14.6 (10.0 to not finite) |\n"
    )
    expected = f"{head}\n{table}\n{SOURCE_LINE}\n{tail}"
    assert results_page.render_page(f"{head}| stale |\n{tail}", results_directory) == expected
    assert results_page.render_page(expected, results_directory) == expected


def test_generic_table_does_not_round_integers(results_directory):
    page = results_page.render_page(
        f"<!-- table: generic multi_seed -->\n{END_LINE}", results_directory
    )
    assert "| batched | 21,949 | 19,960 to 123,456 | 3 | Hz |\n" in page
    assert "| batched / plain PyTorch | 14.6 | 10.0 to not finite | 3 | Hz |\n" in page


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (f"<!-- table: twin -->\n{END_LINE}", "twin.json does not exist"),
        (f"<!-- table: unknown multi_seed -->\n{END_LINE}", "has no table 'unknown'"),
        (f"<!-- table: twin multi_seed -->\n{END_LINE}", "has no measurement 'pursuit"),
        (f"<!-- table: multi_seed -->\nText.\n<!-- table: multi_seed -->\n{END_LINE}", "needs one"),
        (END_LINE, "needs one"),
    ],
)
def test_invalid_block_is_an_error(results_directory, page, message):
    with pytest.raises(results_page.PageError, match=message):
        results_page.render_page(page, results_directory)
