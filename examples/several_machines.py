"""Fit one model to rows that lie on several machines.

Start it on each, with the first one's address, a rank, and that machine's own file:

    python several_machines.py first-host:7000 2 0 january.csv    # on first-host
    python several_machines.py first-host:7000 2 1 february.csv   # on the second

A file has a number in each column, and the class in its last.
"""

import argparse

import jax
import numpy as np

import jaxreg

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("coordinator", help="host:port of rank 0, on a private network")
parser.add_argument("machines", type=int)
parser.add_argument("rank", type=int)
parser.add_argument("file")
parser.add_argument("--timeout", type=int, default=30, help="to notice a lost machine")
options = parser.parse_args()

jax.distributed.initialize(
    options.coordinator,
    options.machines,
    options.rank,
    cluster_detection_method="deactivate",
    coordinator_bind_address=options.coordinator,  # the default is every interface
    heartbeat_timeout_seconds=options.timeout,
    shutdown_timeout_seconds=options.timeout,
)
rows = np.loadtxt(options.file, delimiter=",", ndmin=2)
model = jaxreg.LogisticRegression().fit(*jaxreg.spread(rows[:, :-1], rows[:, -1]))
print(model.coef_.tolist())
