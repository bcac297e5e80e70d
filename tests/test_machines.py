"""Two real processes on loopback, through the example script."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from helpers import classification
from numpy.testing import assert_allclose

from jaxreg import LogisticRegression

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "several_machines.py"
LOST = f"""
import os, runpy, jaxreg
jaxreg.LogisticRegression.fit = lambda *_: os._exit(9)
runpy.run_path({str(EXAMPLE)!r})
"""
SECONDS = 120


def run(folder, tables, second=(EXAMPLE,)):
    """Return the exit code, output and errors of each process."""
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("gloo listens on the host's name, which here is not loopback")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        processes = []
        for rank, program in enumerate([(EXAMPLE,), second]):
            np.savetxt(file := folder / f"{rank}.csv", tables[rank], delimiter=",")
            arguments = *program, address, "2", str(rank), file, "--timeout=5"
            process = subprocess.Popen([sys.executable, *arguments], env=env, **pipes)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        outputs = [process.communicate(timeout=SECONDS) for process in processes]
    return [(p.returncode, *out) for p, out in zip(processes, outputs, strict=True)]


def test_unequal_shares_that_lack_a_class_give_one_machines_model(tmp_path):
    X, y = classification(200, 3, k=3)
    first = (y != 2) & (np.arange(200) < 70)
    expected = LogisticRegression().fit(X, y).coef_
    for code, output, errors in run(
        tmp_path, [np.c_[X, y][s] for s in (first, ~first)]
    ):
        assert code == 0, errors
        assert_allclose(json.loads(output.splitlines()[-1]), expected, atol=1e-7)


def test_bad_input_on_one_process_raises_on_both(tmp_path):
    X, y = classification(20, 3)
    for code, _, errors in run(tmp_path, [np.c_[X, y], np.c_[X * np.nan, y]]):
        assert code != 0
        assert "On process 1: X contains NaN" in errors


def test_a_lost_process_ends_the_other(tmp_path):
    table = np.column_stack(classification(20, 3))
    survivor, lost = run(tmp_path, [table, table], ("-c", LOST))
    assert lost[0] == 9
    assert survivor[0] != 0
