"""Print docs/topics.md from the topics' module and the message definitions.

python tools/topics_page.py > docs/topics.md
"""

import re
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"

print("# Topics\n\nMade from the code by `tools/topics_page.py`.")
print("[Nodes](nodes.md#topics) gives their namespaces and quality of service.")
print("\n| Topic | Type | From | When |\n|---|---|---|---|")
for topic, about in re.findall(
    r'= "(.+)"\n"""(.+)"""', (SOURCES / "marl_nodes/ros/topics.py").read_text()
):
    name = topic if "/" in topic else f"ROBOT/{topic}"
    print("| `{}` | `{}` | {} |".format(name, *about.split(" | ", 1)))
for file in sorted(SOURCES.glob("marl_msgs/msg/*.msg")):
    print(f"\n## `marl_msgs/{file.stem}`\n\n```text\n{file.read_text()}```")
