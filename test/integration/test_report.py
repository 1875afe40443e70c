"""Reports, as headless Chromium renders them, and their exported files."""

import csv
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from marl.report.html import write_report
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.metrics import episode_csv
from marl_core.referee.referee import Referee
from marl_core.storage import run_directory
from marl_core.storage.trajectory_recording import TrajectoryRecorder
from marl_core.utils.paths import get_cache_directory
from support.in_process import run_command, run_json
from support.logged_runs import write_logged_run
from support.processes import wait_until

# Text that a spreadsheet, HTML or Jinja would evaluate if it were not escaped.
INJECTION_NAME = "=1+1 <img src=x onerror=alert(1)> '\"{{7*7}} é<!--"
INJECTION_TITLE = "</title></script><script>alert(2)</script> & so on"
CHROMIUM_OPTIONS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)
DESKTOP_WIDTH = 1366
PHONE_WIDTH = 375


class RunDirectories(NamedTuple):
    evaluation: Path  # named `INJECTION_NAME`
    training: Path  # with three seeds
    soccer: Path


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    runs = RunDirectories(root / INJECTION_NAME, root / "trained", root / "soccer")
    short = ("train.envs=8", "train.steps=4000", "task.episode_steps=100", "train.eval_episodes=4")
    run_json("train", "foraging", *short, "runs=3", "--out", runs.training)
    run_json("eval", "foraging", "world=twin", "episodes=6", "--out", runs.evaluation)
    run_json("eval", "soccer", "world=twin", "episodes=6", "--out", runs.soccer)
    return runs


@pytest.fixture(scope="module")
def browser():
    chromium_path = shutil.which("chromium")
    driver_path = shutil.which("chromedriver")
    assert chromium_path and driver_path, "these tests need chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium_path
    for option in CHROMIUM_OPTIONS.split():
        options.add_argument(option)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as chromium:
        chromium.set_network_conditions(offline=True, latency=0, throughput=0)
        yield chromium


def open_page(browser, path, width):
    """Check that the page renders offline, without errors or overflow. Return a CSS selector."""
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(Path(path).absolute().as_uri())

    def find_elements(selector):
        return browser.find_elements("css selector", selector)

    wait_until(lambda: len(find_elements(".chart svg.marks")) == len(find_elements(".chart")), 30)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    return find_elements


@pytest.mark.parametrize("width", [DESKTOP_WIDTH, PHONE_WIDTH])
def test_runs_are_compared_and_names_are_escaped(runs, browser, width):
    assert run_command("report", *runs, "--title", INJECTION_TITLE).returncode == 0
    find_elements = open_page(browser, "report.html", width)
    assert browser.title == find_elements("h1")[0].text == INJECTION_TITLE
    headings = [heading.text for heading in find_elements("h3")]
    assert headings == [INJECTION_NAME, "trained", "soccer"]
    assert not find_elements("img")
    for section in ("replay", "shares", "heat"):
        assert len(find_elements(f"#{section} figure")) == 3
    # Only the training has several seeds, and so a confidence band for each of its 3 curves.
    assert len(find_elements("#curves .mark-area path")) == 3
    assert find_elements("#trade-off .role-legend-label text")[0].text.startswith("=1+1 <img")
    scores = run_directory.read_summary(runs.evaluation)
    assert find_elements("dd")[0].text == f"{scores['total']:.2f}"
    swift_share = scores["returns"]["swift"] / scores["total"]
    assert f"({swift_share:.0%})" in find_elements("#shares figure")[0].text


def test_replay_plays_and_seeks(runs, browser):
    find_elements = open_page(browser, runs.evaluation / "report.html", DESKTOP_WIDTH)
    (button,) = find_elements("button")
    (slider,) = find_elements("input")
    robot = find_elements(".sprite")[0]
    initial_transform = robot.get_attribute("transform")

    button.click()
    wait_until(lambda: int(slider.get_attribute("value")) > 10, 30)
    assert button.text == "Pause"
    assert robot.get_attribute("transform") != initial_transform

    slider.send_keys(Keys.END)
    assert button.text == "Play"
    assert find_elements("output")[0].text == "100.0 of 100 s"
    first_episode = episode_csv.read_episodes(runs.evaluation, ["swift", "steady"], [])[0]
    assert [float(score.text) for score in find_elements(".scores b")] == first_episode.returns

    slider.send_keys(Keys.HOME)
    assert robot.get_attribute("transform") == initial_transform
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("run_name", ["training", "soccer"])
def test_single_run_has_one_learning_chart(runs, browser, run_name):
    find_elements = open_page(browser, getattr(runs, run_name) / "report.html", DESKTOP_WIDTH)
    assert len(find_elements("#curves figure")) == 1


def test_export_writes_tables_and_figures(runs, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(get_cache_directory().parent))
    monkeypatch.setenv("HOME", os.getcwd())
    completed = run_command("report", runs.evaluation, runs.training, "--export=~/figures")
    assert completed.returncode == 0
    escaped_name = f"'{INJECTION_NAME}"
    with open("figures/results.csv") as file:
        seed_counts = [(row["run"], row["seeds"]) for row in csv.DictReader(file)]
    assert seed_counts == [(escaped_name, "1"), ("trained", "3")]
    with open("figures/curves.csv") as file:
        assert {row["run"] for row in csv.DictReader(file)} == {escaped_name, "trained"}
    assert Image.open("figures/2-trained-replay.gif").n_frames > 20
    for name in ("2-trained-learning", "2-trained-heat-swift", "total-against-entropy"):
        image = Image.open(f"figures/{name}.png")
        assert image.width > 1400
        assert np.asarray(image.convert("L")).std() > 5


def test_large_run_has_a_small_report(browser):
    overrides = ("robots=32", "task.food=256")
    directory = write_logged_run("large", "team", [(10, [1.0] * 32)] * 20_000, *overrides)
    referee = Referee(load_experiment("foraging", overrides), np.zeros(1, int))
    recorder = TrajectoryRecorder(referee, 1)
    recorder.heat_map += 1
    frames = np.random.default_rng(0).uniform(-4, 4, recorder._frame_buffer.shape)
    recorder.frames = frames.astype(np.float32)
    recorder.save(directory)
    assert write_report([directory]).stat().st_size < 6e6
    find_elements = open_page(browser, directory / "report.html", PHONE_WIDTH)
    assert len(find_elements(".sprite")) == 32 + 256


def test_run_without_episodes_has_a_report(browser):
    open_page(browser, write_report([write_logged_run("empty", "team", [])]), PHONE_WIDTH)
    assert "No episode has ended yet" in browser.page_source


def test_only_a_report_is_overwritten(runs):
    Path("report.html").write_text("my thesis")
    with pytest.raises(UserError, match=r"report\.html exists, and is not a marl report"):
        write_report(runs)
    assert Path("report.html").read_text() == "my thesis"
