"""Tables and charts of outcomes, and their place in docs/performance.md."""

import os
import re
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from cpuinfo import get_cpu_info
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from tabulate import tabulate

from benchmarks.race import Outcome

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
PACKAGES = {"glum": "glum", "intelex": "scikit-learn-intelex", "PyTorch": "torch"}


def setting(device: str, peers: list[str]) -> str:
    hardware = f"{os.cpu_count()} cores of {get_cpu_info()['brand_raw']}"
    if device == "gpu":
        hardware = f"{jax.devices()[0].device_kind} and {hardware}"
    packages = ["jax", "numpy", *(PACKAGES.get(peer, peer) for peer in peers)]
    return f"{hardware}; {', '.join(f'{each} {version(each)}' for each in packages)}."


def markdown(rows: list[dict]) -> str:
    return tabulate(rows, "keys", "github", disable_numparse=True)


def table(outcomes: list[Outcome], peers: list[str]) -> str:
    def cell(outcome: Outcome, peer: str) -> str:
        if peer not in outcome.laps:
            return ""
        speedup, lap = outcome.speedup(peer), outcome.laps[peer]
        if speedup is None:
            return f"void: its objective is lower by {-lap.excess:.0e}"
        solver = "" if lap.solver == "auto" else f" {lap.solver}"
        return f"**{speedup:.1f}×**{solver}{' †' * bool(lap.excess > 1e-4)}"

    return markdown(
        [
            {
                "workload": outcome.workload.name,
                "type": outcome.dtype,
                "warm, ms": f"{outcome.laps['jaxreg'].seconds * 1e3:.3g}",
                "first, s": f"{outcome.first_call:.2f}",
                "goal": f"{outcome.workload.goal}×" if outcome.workload.goal else "",
                **{peer: cell(outcome, peer) for peer in peers},
            }
            for outcome in outcomes
        ]
    )


def chart(outcomes: list[Outcome], peers: list[str], path: Path) -> None:
    names = list(dict.fromkeys(outcome.workload.name for outcome in outcomes))
    dtypes = list(dict.fromkeys(outcome.dtype for outcome in outcomes))
    figure = Figure((10, 1.5 + 0.33 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, dtype in zip(panels, dtypes, strict=True):
        for peer, marker in zip(peers, "osD^", strict=False):
            speedups = [each.speedup(peer) for each in outcomes if each.dtype == dtype]
            panel.plot(np.array(speedups, float), names, marker, label=peer)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=dtype, xscale="log", xlabel="jaxreg's speed over the peer's")
        panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}×"))
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.3, which="both")
    panels[0].invert_yaxis()
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside upper right", ncols=4
    )
    figure.savefig(path, dpi=100)


def write(section: str, text: str, outcomes: list[Outcome], peers: list[str]) -> None:
    """Replace what stands between the section's markers, and draw its chart."""
    picture = f"speed-{section}.png"
    chart(outcomes, peers, PAGE.parent / picture)
    start, end = f"<!-- {section} -->", f"<!-- end {section} -->"
    new = f"{start}\n{text}\n\n![Speed over each peer]({picture})\n{end}"
    page = re.sub(f"{start}.*{end}", lambda _: new, PAGE.read_text("utf-8"), flags=re.S)
    PAGE.write_text(page, "utf-8")
