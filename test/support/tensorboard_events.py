"""Read a run's TensorBoard event files."""

from pathlib import Path

from tensorboardX.proto.event_pb2 import Event

HEADER_SIZE = 12  # bytes of a record's length and the length's checksum
FOOTER_SIZE = 4  # bytes of the payload's checksum


def read_points(run_directory):
    """Return the values that TensorBoard shows, by step. A restart drops those from its step on."""
    points = {}
    for path in sorted(Path(run_directory).glob("tensorboard/*")):
        for event in parse_events(path.read_bytes()):
            if event.HasField("session_log"):
                points = {step: values for step, values in points.items() if step < event.step}
            elif event.HasField("summary"):
                points[event.step] = {item.tag: item.simple_value for item in event.summary.value}
    return points


def parse_events(data):
    """Yield the event of each complete record."""
    while True:
        payload_end = HEADER_SIZE + int.from_bytes(data[:8], "little")
        if len(data) < payload_end + FOOTER_SIZE:
            return
        yield Event.FromString(data[HEADER_SIZE:payload_end])
        data = data[payload_end + FOOTER_SIZE :]
