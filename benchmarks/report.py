"""Tables and charts of outcomes, and their place in docs/performance.md."""

import json
import os
import re
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from cpuinfo import get_cpu_info
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from tabulate import tabulate

from benchmarks.race import Lap, Outcome

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
RESULTS = Path(__file__).parent / "results"
PACKAGES = {"glum": "glum", "intelex": "scikit-learn-intelex", "PyTorch": "torch"}


def setting(device: str, peers: list[str]) -> str:
    hardware = f"{os.cpu_count()} cores of {get_cpu_info()['brand_raw']}"
    if device == "gpu":
        hardware = f"{jax.devices()[0].device_kind} and {hardware}"
    packages = ["jax", "numpy", *(PACKAGES.get(peer, peer) for peer in peers)]
    return f"{hardware}; {', '.join(f'{each} {version(each)}' for each in packages)}."


def markdown(rows: list[dict]) -> str:
    return tabulate(rows, "keys", "github", disable_numparse=True)


def rounded(value: float) -> str:
    """Three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def peers_in(outcomes: list[Outcome]) -> list[str]:
    return list(dict.fromkeys(name for each in outcomes for name in each.laps))[1:]


def table(outcomes: list[Outcome]) -> str:
    def cell(outcome: Outcome, peer: str) -> str:
        if peer not in outcome.laps:
            return ""
        speedup, lap = outcome.speedup(peer), outcome.laps[peer]
        if speedup is None:
            return f"void: its objective is lower by {-lap.excess:.0e}"
        solver = "" if lap.solver == "auto" else f" {lap.solver}"
        digits = 1 if speedup >= 0.1 else 2
        return f"**{speedup:.{digits}f}×**{solver}{' †' * bool(lap.excess > 1e-4)}"

    return markdown(
        [
            {
                "workload": outcome.name,
                "type": outcome.dtype,
                "warm, ms": rounded(outcome.laps["jaxreg"].seconds * 1e3),
                "first, s": f"{outcome.first_call:.2f}",
                "goal": outcome.goal,
                **{peer: cell(outcome, peer) for peer in peers_in(outcomes)},
            }
            for outcome in outcomes
        ]
    )


def chart(outcomes: list[Outcome], path: Path) -> None:
    names = list(dict.fromkeys(outcome.name for outcome in outcomes))
    dtypes = list(dict.fromkeys(outcome.dtype for outcome in outcomes))
    figure = Figure((10, 1.5 + 0.3 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, dtype in zip(panels, dtypes, strict=True):
        rows = [each for each in outcomes if each.dtype == dtype]
        for peer, marker in zip(peers_in(outcomes), "osD^vP*", strict=False):
            speedups = np.array([each.speedup(peer) for each in rows], float)
            panel.plot(speedups, [each.name for each in rows], marker, label=peer)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=dtype, xscale="log", xlabel="jaxreg's speed over the peer's")
        panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}×"))
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.3, which="both")
    panels[0].invert_yaxis()
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside upper right", ncols=6
    )
    figure.savefig(path, dpi=100)


def record(section: str, outcomes: list[Outcome], order: list[str]) -> list[Outcome]:
    """Store outcomes with those of the section's other rows, and return them all."""
    path = RESULTS / f"{section}.jsonl"
    path.touch()
    rows = {}
    for row in map(json.loads, path.read_text("utf-8").splitlines()):
        row["laps"] = {name: Lap(**lap) for name, lap in row["laps"].items()}
        rows[row["name"], row["dtype"]] = Outcome(**row)
    rows |= {(each.name, each.dtype): each for each in outcomes}
    kept = [rows[key] for name in order for key in sorted(rows) if key[0] == name]
    lines = (json.dumps(asdict(each), ensure_ascii=False) + "\n" for each in kept)
    path.write_text("".join(lines), "utf-8")
    return kept


def write(section: str, text: str) -> None:
    """Replace what stands between the section's markers."""
    start, end = f"<!-- {section} -->", f"<!-- end {section} -->"
    new = f"{start}\n{text}\n{end}"
    page = re.sub(f"{start}.*{end}", lambda _: new, PAGE.read_text("utf-8"), flags=re.S)
    PAGE.write_text(page, "utf-8")


def publish(section: str, outcomes: list[Outcome]) -> None:
    picture = f"speed-{section}.png"
    chart(outcomes, PAGE.parent / picture)
    parts = []
    for setting in dict.fromkeys(each.setting for each in outcomes):
        parts += setting, table([each for each in outcomes if each.setting == setting])
    write(section, "\n\n".join([*parts, f"![Speed over each peer]({picture})"]))
