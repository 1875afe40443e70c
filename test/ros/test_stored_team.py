"""A team that release 0.1.0 stored resumes, with its tables and its shared experience."""

from support.commands import run_marl_json
from support.fingerprints import Fingerprint, check_fingerprint
from support.stored_runs import RESUMED_RECORDS_PATH, extract_run


def test_sharing_team_resumes_to_the_recorded_result():
    run_directory = extract_run("team-sharing")
    result = run_marl_json("resume", run_directory)
    fingerprint = Fingerprint(portable=True)
    fingerprint.add_result(result)
    fingerprint.add_run_directory(run_directory)
    check_fingerprint(fingerprint, RESUMED_RECORDS_PATH, "team-sharing")
