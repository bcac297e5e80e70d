"""Races between jaxreg and its peers. Run `python -m benchmarks --help`."""
