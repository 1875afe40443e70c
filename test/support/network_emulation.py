"""The scenario of test_network.py, which runs it in a new network namespace. It prints JSON.

The station and each robot get a further namespace. They share a lossy "Wi-Fi" of TAP devices, and
each has a lossless link to this namespace, where the emulated hardware runs. Discovery is set up as
in the deployment guide: the station lists every robot as a peer, and each robot only the station.
"""

import fcntl
import json
import os
import random
import select
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import rclpy
from marl_msgs.msg import Report, State

from support.commands import MARL_COMMAND, NODE_COMMAND
from support.processes import start_process, wait_until
from support.topic_probe import TopicProbe

ROBOT_NAMES = ("swift", "steady")
HOST_NAMES = ("station", *ROBOT_NAMES)
FRAME_LOSS_PROBABILITY = 0.2
MAX_FRAME_BYTES = 65536
# From <linux/if_tun.h>.
TUNSETIFF = 0x400454CA
IFF_TAP = 0x0002
IFF_NO_PI = 0x1000
# With a shared /dev/shm, DDS would bypass the network.
NAMESPACE_SETUP_SCRIPT = "ip link set lo up; mount -t tmpfs tmpfs /dev/shm"
LAB_EXPERIMENT = """
world: robots
policy: pretrained
learn: false
task: {name: foraging, episode_steps: 100000, food: 8, refill_steps: 50}
robots: [{name: swift}, {name: steady, max_speed: 0.11}]
"""


def run_shell_script(script, command_prefix=()):
    subprocess.run([*command_prefix, "sh", "-ec", script], check=True)


class EmulatedNetwork:
    """The hosts' namespaces, and a thread that forwards their Wi-Fi frames with random loss.

    Attributes:
        partitioned_hosts: The hosts whose Wi-Fi frames are all dropped.
        frame_times: The monotonic time of each Wi-Fi frame that was sent.
    """

    def __init__(self, exit_stack):
        self.partitioned_hosts = set()
        self.frame_times = []
        self._exit_stack = exit_stack
        self._hosts_by_tap = {}
        self._command_prefixes = {}
        run_shell_script(NAMESPACE_SETUP_SCRIPT)
        for host_number, host in enumerate(HOST_NAMES, 1):
            self._add_host(host, host_number)
        # A TAP device is deleted with its namespace, so the thread must end before those do.
        stop_requested = threading.Event()
        thread = threading.Thread(target=self._forward_frames, args=(stop_requested,))
        thread.start()
        exit_stack.callback(thread.join)
        exit_stack.callback(stop_requested.set)

    def get_marl_command(self, host, *arguments):
        """Return the command that runs `marl` with `arguments` on `host`."""
        return [*self._command_prefixes[host], *MARL_COMMAND, *arguments]

    def _add_host(self, host, host_number):
        """The host's Wi-Fi address is 10.0.0.N, and its wired link is 10.1.N.0/30."""
        holder_command = ["unshare", "--net", "--mount", "sleep", "600"]
        pid = self._exit_stack.enter_context(start_process(holder_command)).pid
        wait_until(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
        tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"wifi", IFF_TAP | IFF_NO_PI))
        self._hosts_by_tap[tap] = host
        run_shell_script(
            f"ip link set wifi netns {pid}; "
            f"ip link add {host} type veth peer name wire netns {pid}; "
            f"ip addr add 10.1.{host_number}.1/30 dev {host}; ip link set {host} up"
        )
        peers = ["10.0.0.2", "10.0.0.3"] if host == "station" else ["10.0.0.1"]
        peers.append(f"10.1.{host_number}.1")
        enter_namespace = ["nsenter", "-t", str(pid), "-n", "-m", f"--wd={Path.cwd()}"]
        set_peers = ["env", f"ROS_STATIC_PEERS={';'.join(peers)}"]
        self._command_prefixes[host] = enter_namespace + set_peers
        run_shell_script(
            f"{NAMESPACE_SETUP_SCRIPT}; "
            f"ip addr add 10.0.0.{host_number}/24 dev wifi; ip link set wifi up; "
            f"ip addr add 10.1.{host_number}.2/30 dev wire; ip link set wire up",
            self._command_prefixes[host],
        )

    def _forward_frames(self, stop_requested):
        rng = random.Random(0)
        while not stop_requested.is_set():
            readable_taps, _, _ = select.select(list(self._hosts_by_tap), [], [], 0.1)
            for source_tap in readable_taps:
                frame = os.read(source_tap, MAX_FRAME_BYTES)
                self.frame_times.append(time.monotonic())
                source_host = self._hosts_by_tap[source_tap]
                for tap, host in self._hosts_by_tap.items():
                    if host == source_host or self.partitioned_hosts & {host, source_host}:
                        continue
                    if rng.random() >= FRAME_LOSS_PROBABILITY:
                        os.write(tap, frame)


def start_lab(network, exit_stack):
    """Start the emulated hardware, the station and the robots. Return the three launchers."""
    Path("lab.yaml").write_text(LAB_EXPERIMENT)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_STATIC_PEERS"] = "10.1.1.2;10.1.2.2;10.1.3.2"
    emulator_command = [*NODE_COMMAND, "emulator", "--ros-args", "-p", "experiment:=lab.yaml"]
    exit_stack.enter_context(start_process(emulator_command, MARL_NETWORK="1"))
    commands = [network.get_marl_command("station", "team", "lab.yaml")]
    for robot_name in ROBOT_NAMES:
        commands.append(network.get_marl_command(robot_name, "robot", "lab.yaml", robot_name))
    return [exit_stack.enter_context(start_process(command)) for command in commands]


def arm_robots(network, probe):
    with start_process(network.get_marl_command("station", "arm")) as process:
        probe.spin_until(lambda: process.poll() is not None)
        assert process.returncode == 0, process.communicate()


def measure_moving_fraction(probe, robot_name, duration_s):
    """Return the fraction of non-zero commands in the next `duration_s`."""
    start_time = time.time()
    probe.spin_for(duration_s)
    is_moving = [is_moving for _, is_moving in probe.get_commands(robot_name, start_time)]
    return sum(is_moving) / len(is_moving)


def uses_shared_memory(pid):
    return "/dev/shm/fast" in Path(f"/proc/{pid}/maps").read_text()


def run_scenario(exit_stack):
    network = EmulatedNetwork(exit_stack)
    launchers = start_lab(network, exit_stack)
    rclpy.init()
    probe = TopicProbe(rclpy.create_node("probe"))
    probe.subscribe(State, "/marl/state")
    probe.subscribe(Report, "/swift/report", "/steady/report")
    swift_reports = probe.messages["/swift/report"]
    steady_reports = probe.messages["/steady/report"]
    probe.spin_until(lambda: any(report.run for report in swift_reports))
    probe.spin_until(lambda: any(report.run for report in steady_reports))
    arm_robots(network, probe)
    probe.spin_until(lambda: len(probe.messages["/marl/state"]) > 20)
    for robot_name in ROBOT_NAMES:
        probe.wait_until_moving(robot_name)

    results = {"moving_fraction_with_loss": measure_moving_fraction(probe, "swift", 10)}
    window_s = 9
    window_start_time = time.monotonic() - window_s
    frame_count = sum(frame_time > window_start_time for frame_time in network.frame_times)
    results["frames_per_second"] = frame_count / window_s

    pids = json.loads(Path("runs/robot.swift/processes.json").read_text())
    driver_pid = pids["/swift/driver"]
    results["uses_shared_memory"] = any(
        map(uses_shared_memory, (driver_pid, pids["/swift/supervisor"]))
    )
    freeze_driver = partial(os.kill, driver_pid, signal.SIGSTOP)
    results["frozen_driver_stop_latency_s"] = probe.measure_stop_latency("swift", freeze_driver)
    os.kill(driver_pid, signal.SIGCONT)

    partition_swift = partial(network.partitioned_hosts.add, "swift")
    results["partition_stop_latency_s"] = probe.measure_stop_latency("swift", partition_swift)
    results["teammate_moving_fraction_in_partition"] = measure_moving_fraction(probe, "steady", 9)
    network.partitioned_hosts.clear()
    probe.spin_until(lambda: swift_reports[-1].reason == Report.DISARMED)
    results["moving_fraction_before_rearming"] = measure_moving_fraction(probe, "swift", 2)
    arm_robots(network, probe)
    probe.wait_until_moving("swift")
    results["moving_fraction_after_rearming"] = measure_moving_fraction(probe, "swift", 3)
    results["exited_launcher_count"] = sum(launcher.poll() is not None for launcher in launchers)
    return results


if __name__ == "__main__":
    with ExitStack() as stack:
        json.dump(run_scenario(stack), sys.stdout)
