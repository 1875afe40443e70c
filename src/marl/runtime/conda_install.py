"""Installs a lock file's conda-forge packages: `python conda_install.py LOCK PREFIX CACHE`.

This script imports nothing of marl. It runs in the small virtual environment that has rattler.
"""

import asyncio
import sys
from pathlib import Path

import rattler
from rattler.shell import ActivationVariables, Shell, activate


async def install_packages(lock_path: Path, prefix: Path, cache_directory: Path) -> None:
    """Install the packages of `lock_path` into `prefix`, and write its `activate.sh`.

    Args:
        lock_path: A file with one package in each line: its name, version, build and SHA-256.
        prefix: The directory of the new environment.
        cache_directory: The directory for the channel's index and the downloads.
    """
    names_by_digest = {}
    match_specs = []
    for line in lock_path.read_text().splitlines():
        name, version, build, digest = line.split()
        names_by_digest[digest] = name
        match_specs.append(f"{name} =={version} {build}")
    gateway = rattler.Gateway(cache_dir=cache_directory / "index")
    records_by_platform = await gateway.query(
        ["conda-forge"], ["linux-64", "noarch"], match_specs, recursive=False
    )
    records_by_digest = {
        record.sha256.hex(): record
        for records in records_by_platform
        for record in records
        if record.sha256
    }
    missing_names = sorted(
        name for digest, name in names_by_digest.items() if digest not in records_by_digest
    )
    if missing_names:
        sys.exit(f"conda-forge does not offer the pinned builds of {', '.join(missing_names)}")
    await rattler.install(
        [records_by_digest[digest] for digest in names_by_digest],
        prefix,
        cache_dir=cache_directory / "packages",
        execute_link_scripts=False,
    )
    activation_script = activate(prefix, ActivationVariables(), Shell.bash).script
    (prefix / "activate.sh").write_text(activation_script)


if __name__ == "__main__":
    asyncio.run(install_packages(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])))
