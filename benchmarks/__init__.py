"""Benchmarks. Run each from the repository root, on an idle machine, with compiled kernels:

    ./marl shell -- python -m benchmarks.GROUP.NAME --help

Each prints its measurements, and writes them to benchmarks/results/NAME.json. The scripts in
peers/ measure other libraries, and are started by the benchmarks.
"""
