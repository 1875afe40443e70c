"""ROS 2 utilities that all nodes and tools share: topic names, QoS, discovery and shutdown."""
