"""The release of marl. A test checks that pyproject.toml and the package manifests agree."""

VERSION = "0.2.0"
