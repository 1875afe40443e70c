"""Which ROS domain and middleware a team gets. These tests only read and write variables."""

import os
from xml.etree import ElementTree

import pytest

from marl_core.storage.run_directory import create_run_directory
from marl_nodes.launcher.process_plan import plan_team
from marl_nodes.ros import discovery
from support.experiments import load_foraging

# As the deployment guide sets them.
LAB_VARIABLES = {"ROS_DOMAIN_ID": "30", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}


@pytest.fixture
def environment(monkeypatch):
    """A copy of `os.environ` that the test may modify."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return os.environ


def plan_environment(world):
    experiment = load_foraging(f"world={world}", "policy=scripted")
    return plan_team(experiment, create_run_directory(experiment, "team")).environment


@pytest.mark.parametrize(
    ("variables", "keeps_domain"),
    [
        ({}, True),
        ({"ROS_STATIC_PEERS": "127.0.0.1"}, True),
        ({"ROS_STATIC_PEERS": "192.0.2.10;192.0.2.11"}, False),
        ({"ROS_DISCOVERY_SERVER": "192.0.2.10:11811"}, False),
        ({"ROS_SECURITY_ENABLE": "true"}, False),
    ],
)
def test_an_emulated_run_avoids_a_networked_domain(environment, capsys, variables, keeps_domain):
    environment.update(LAB_VARIABLES | variables)
    team_environment = plan_environment("emulated")
    assert (team_environment["ROS_DOMAIN_ID"] == "30") == keeps_domain
    assert ("takes a free domain" in capsys.readouterr().err) != keeps_domain
    assert (environment | team_environment).get("ROS_SECURITY_ENABLE") != "true"
    assert plan_environment("robots")["ROS_DOMAIN_ID"] == "30"


def test_only_a_domain_that_the_launcher_chose_counts_as_reserved(environment):
    team_environment = plan_environment("twin")
    domain = int(team_environment["ROS_DOMAIN_ID"])
    assert not discovery.is_domain_reserved(domain)
    environment["ROS_DOMAIN_ID"] = "30"
    assert discovery.RESERVED_DOMAIN_VARIABLE not in plan_environment("twin")
    environment.update(team_environment)
    assert discovery.is_domain_reserved(domain)
    assert not discovery.is_domain_reserved(domain + 1)


def test_physical_robots_on_the_default_domain_cause_a_notice(capsys):
    assert plan_environment("robots")["ROS_DOMAIN_ID"] == "0"
    assert "Any of them can drive or arm the robots" in capsys.readouterr().err


def test_a_replaced_middleware_causes_a_notice(environment, capsys):
    environment["RMW_IMPLEMENTATION"] = "rmw_zenoh_cpp"
    assert plan_environment("twin")["RMW_IMPLEMENTATION"] == ""
    assert "not rmw_zenoh_cpp" in capsys.readouterr().err


def test_a_simulation_on_cyclone_uses_only_loopback_and_allows_a_large_team(environment):
    environment.update(RMW_IMPLEMENTATION="rmw_cyclonedds_cpp", CYCLONEDDS_URI="lab.xml")
    discovery.configure_discovery()
    profile = ElementTree.fromstring(environment["CYCLONEDDS_URI"])
    interfaces = [element.attrib for element in profile.iter("NetworkInterface")]
    assert interfaces == [{"address": "127.0.0.1"}]
    assert int(profile.findtext(".//MaxAutoParticipantIndex")) > 3 * 32 + 4
    assert environment["RMW_IMPLEMENTATION"] == "rmw_cyclonedds_cpp"


def test_a_client_of_a_discovery_server_requests_the_whole_graph(environment):
    environment.update(MARL_NETWORK="1", ROS_DISCOVERY_SERVER="127.0.0.1:11811")
    discovery.configure_discovery()
    assert environment["ROS_SUPER_CLIENT"] == "TRUE"
