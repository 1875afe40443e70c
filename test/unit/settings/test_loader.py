"""Reading experiment files: accepted spellings, error positions and relative paths."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_core.errors import UserError
from marl_core.loading.loader import find_experiment_file, load_experiment
from marl_core.storage.run_directory import create_run_directory
from marl_core.utils import paths
from marl_core.validation import parse_experiment

VALID_FILE = """\
world: twin
learn: false
train: {steps: 1000000}
learner: {learning_rate: 0.0003}
shaping: {function: negative_step, tau: 1.0}
robots:
  - {name: swift, max_speed: 0.22}
  - {name: steady, max_speed: 0.11}
"""


def write_and_load(content, path="lab.yaml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_experiment(path)


@pytest.mark.parametrize(
    "content",
    [
        VALID_FILE.replace("\n", "\r\n"),
        VALID_FILE.encode("utf-8-sig"),
        VALID_FILE.encode("utf-16"),
        VALID_FILE.replace(" ", "\u00a0"),
        VALID_FILE.replace(":", "\u202f:").replace("\n", "\u00a0\n").encode("utf-16"),
        f"---\n# équipe n° 2\n{VALID_FILE}task:\n  # size: 3\n",
        VALID_FILE.replace("1000000", "1e6").replace("0.0003", "3e-4").replace("1.0", "1"),
        VALID_FILE.replace("1000000", "1_000_000").replace("0.22", '"0.22"').replace("0.11", ".11"),
        VALID_FILE.replace("false", "No").replace("twin", "Twin").replace("ve_step", "ve-Step"),
        VALID_FILE.replace("- {name: swift", "- &base {name: swift").replace(
            "{name: steady", "{<<: *base, name: steady"
        ),
    ],
)
def test_equivalent_encodings_and_spellings_give_the_same_experiment(content):
    assert write_and_load(content) == write_and_load(VALID_FILE, "my läb/valid file.yaml")


@given(st.data(), st.integers(1, 999), st.booleans(), st.sampled_from(["step", "negative_step"]))
def test_any_combination_of_spellings_gives_the_same_experiment(data, thousands, learn, function):
    def draw_spelling(*spellings):
        quote = data.draw(st.sampled_from(["", "'", '"']))
        return f"{quote}{data.draw(st.sampled_from(spellings))}{quote}"

    steps = draw_spelling(*(f"{thousands}{suffix}" for suffix in ("000", "e3", "E+3", "_000")))
    boolean_spellings = ("true", "True", "yes", "ON") if learn else ("false", "False", "No", "off")
    function_name = draw_spelling(function, function.upper(), function.title().replace("_", "-"))
    lines = [
        f"train: {{steps: {steps}}}",
        f"learn: {draw_spelling(*boolean_spellings)}   # très bien",
        f"shaping:\n  function: {function_name}\n  tau: {draw_spelling('2.5', '2.50', '25e-1')}",
        f"robots: {draw_spelling('3')}",
        "",
    ]
    text = "\n".join(data.draw(st.permutations(lines)))
    newline = data.draw(st.sampled_from(["\n", "\r\n"]))
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig"]))
    with tempfile.TemporaryDirectory(" mon équipe") as directory:
        path = Path(directory, "essai n° 1.yaml")
        path.write_text(text, encoding, newline=newline)
        experiment = load_experiment(str(path))
    expected = {
        "train": {"steps": 1000 * thousands},
        "learn": learn,
        "shaping": {"function": function, "tau": 2.5},
        "robots": 3,
    }
    assert experiment == parse_experiment(expected)
    assert parse_experiment(experiment.to_dict()) == experiment


def test_a_no_break_space_inside_a_path_is_kept():
    experiment = write_and_load("robots: 1\npolicy:\u00a0my\u00a0run")
    assert Path(experiment.policy).name == "my\u00a0run"


def test_names_that_look_like_other_yaml_types_stay_strings():
    experiment = write_and_load("robots: [{name: no}, {name: on}, {name: E5}, {name: 'null'}]")
    assert experiment.robot_names == ["no", "on", "E5", "null"]
    assert load_experiment(str(create_run_directory(experiment, "train"))) == experiment


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            VALID_FILE + "seeed: 1",
            "lab.yaml, line 9: seeed: unknown setting 'seeed'; did you mean 'seed'?",
        ),
        (VALID_FILE + "world: gazebo", "line 9: 'world' is set twice"),
        (
            VALID_FILE.replace("  - {name: swift", "\t- {name: swift"),
            "line 7: YAML does not allow a tab",
        ),
        (
            VALID_FILE.replace("steady", "swift"),
            "line 8: robots.1.name: two robots are named 'swift'",
        ),
        (
            VALID_FILE.replace("steady", "r2-d2"),
            "line 8: robots.1.name: 'r2-d2' cannot be a ROS namespace",
        ),
        (VALID_FILE.replace("steady", "world"), "'world' is reserved"),
        (
            VALID_FILE.replace("0.11", "11"),
            "line 8: robots.1.max_speed: should be less than or equal to 0.5",
        ),
        (VALID_FILE.replace("0.11", "0,11"), "line 8: robots.1.11: unknown setting"),
        (
            VALID_FILE.replace("max_speed: 0.11", "learner: {gamma: 2}"),
            "line 8: robots.1.learner.gamma: should be less than or equal to 1",
        ),
        (
            VALID_FILE.replace("max_speed: 0.11", "team: blue"),
            "line 8: robots.1.team: unknown team 'blue'",
        ),
        (
            VALID_FILE.replace("tau: 1.0", "tau: lots"),
            "line 5: shaping.tau: should be a valid number (got 'lots')",
        ),
        (
            "task: {size: 1}\nrobots: 9",
            "line 1: task.size: an arena of 1 by 1 m holds 3 robots, not 9",
        ),
        ("robots:\n  - name:", "line 2: robots.0.name: has no value"),
        ("robots: 2\ntask:\n  name:", "line 3: task.name: has no value; choose from chain_world"),
        ("robots: 2\nlearner: {algorithm: ''}", "learner.algorithm: has no value"),
        ("robots: 2\nseed\u200b: 1", "unknown setting 'seed\\u200b'; did you mean 'seed'?"),
        ("```yaml\nrobots: 2\n```", "line 1: YAML does not allow a backtick"),
        ("robots: 33", "line 1: robots: at most 32 robots"),
        ("robots: 2\ntask: {size: 51}", "line 2: task.size: should be less than or equal to 50"),
        ("robots: 2\nshaping: {window: 1e6}", "line 2: shaping.window: should be less than or"),
        ("seed: 1", "robots: is required"),
        ("", "expected settings"),
        ("# caf\xe9\nrobots: 2".encode("latin-1"), "save it as UTF-8"),
        ("robots: &r [*r]", "levels deep"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 300_000, "at most 256 kB"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_error_in_a_file_gives_its_position(content, expected_message):
    with pytest.raises(UserError) as error:
        write_and_load(content)
    assert expected_message in str(error.value)


def test_a_policy_path_is_relative_to_the_file_or_for_an_override_to_the_working_directory():
    experiment = write_and_load("policy: runs/a\nrobots: 1", "lab/x.yaml")
    assert experiment.policy == str(Path.cwd() / "lab/runs/a")
    experiment = load_experiment("lab/x.yaml", ["policy=b, #2: c"])
    assert experiment.policy == str(Path.cwd() / "b, #2: c")


def test_every_experiment_file_in_config_is_listed_under_a_unique_name():
    all_files = set(paths.CONFIG_DIRECTORY.rglob("*.yaml"))
    experiment_files = all_files - set(paths.PROFILES_DIRECTORY.iterdir())
    assert set(paths.list_shipped_experiments().values()) == experiment_files


def test_shipped_experiments_are_found_by_name_and_those_of_tasks_have_pretrained_defaults():
    for name, path in paths.list_shipped_experiments().items():
        is_task_experiment = path.parent != paths.LEARNER_EXPERIMENT_DIRECTORY
        assert paths.has_pretrained_defaults(path) == is_task_experiment
        assert find_experiment_file(name) == path


@pytest.mark.parametrize("name", ["foraging", "mixed", "keepaway_tiles", "grid_soccer"])
def test_paths_that_the_first_release_documented_still_exist(name):
    assert load_experiment(str(paths.CONFIG_DIRECTORY / f"{name}.yaml")) == load_experiment(name)
