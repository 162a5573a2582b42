"""Turns each JSON file here, from ``bench --json``, into a table and a chart under docs/."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from torch_xpu_linalg.benchmark.measure import BASELINES
from torch_xpu_linalg.benchmark.table import format_errors, format_ms

Record = dict[str, Any]

INTRODUCTION = """\
# Benchmark results

`make report` writes this page from the JSON files in [benchmarks/](../benchmarks), which
`torch-xpu-linalg bench --json` writes. [The command's reference](cli.md#bench) gives the method and
explains the columns. Times are in milliseconds.
"""
COLOURS = {"default": "#0b63c5", "stock": "#9aa0a6", "cpu": "#9aa0a6", "onemkl": "#e08a1e"}


def contenders_of(rows: list[Record]) -> tuple[list[str], str | None]:
    """All the contenders, the plugin's first, and the baseline among them."""
    names = list(rows[0]["results"])
    return names, next((name for name in names[:0:-1] if name in BASELINES), None)


def title_of(name: str) -> str:
    return {"default": "plugin", "cpu": "torch on the CPU"}.get(name, name)


def label_of(row: Record) -> str:
    dtype = "" if row["dtype"] == "float32" else f" {row['dtype']}"
    return f"{row['op']} {row['shape'].replace('x', '×').replace('+', ' + ')}{dtype}"


def cells_of(row: Record, names: list[str], baseline: str | None, targets: bool) -> dict[str, str]:
    results = row["results"]
    ours = results[names[0]]
    cells = {"Call": label_of(row)}
    cells |= {title_of(name): format_ms(results[name]["ms"]) for name in names}
    if baseline:
        theirs = results[baseline]["ms"]
        cells["Speed-up"] = f"{format_ms(theirs / ours['ms'])}×" if theirs and ours["ms"] else "-"
    if targets:
        target = row["target_ms"]
        missed = target and not (ours["ms"] and ours["ms"] <= target)
        cells["Target"] = f"{target or '-'}{' (missed)' if missed else ''}"
    cells["Errors"] = ours["failure"] or format_errors(ours["errors"])
    if baseline:
        cells[f"Errors, {title_of(baseline)}"] = format_errors(results[baseline]["errors"])
    cells["Workspace, MiB"] = (
        "-" if ours["workspace_mib"] is None else f"{ours['workspace_mib']:.0f}"
    )
    cells["Back end"] = ", ".join(ours["backends"])
    return cells


def group_section(group: str, rows: list[Record], kind: str) -> str:
    names, baseline = contenders_of(rows)
    targets = kind == "cuda" and any(row["target_ms"] for row in rows)
    body = [cells_of(row, names, baseline, targets) for row in rows]
    means = dict.fromkeys(body[0], "") | {"Call": "Geometric mean"}
    for name in names:
        times = [row["results"][name]["ms"] for row in rows]
        means[title_of(name)] = format_ms(statistics.geometric_mean(times) if all(times) else None)
    lines = [list(body[0]), ["---"] + ["--:"] * (len(means) - 1)]
    lines += [list(cells.values()) for cells in (*body, means)]
    return f"### {group}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw_chart(run: Record, path: Path) -> None:
    """A dot for each contender's time on a log scale, joined along each row."""
    rows = [row for row in run["rows"] if row["group"] != "sweep"] or run["rows"]
    names, baseline = contenders_of(rows)
    figure = Figure(figsize=(9, 1.4 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for y, row in enumerate(rows):
        times = {name: result["ms"] for name, result in row["results"].items() if result["ms"]}
        if baseline in times and names[0] in times:
            axes.plot([times[names[0]], times[baseline]], [y, y], color="#d0d4d9", zorder=1)
            speed_up = f"  {format_ms(times[baseline] / times[names[0]])}×"
            axes.text(max(times.values()), y, speed_up, va="center", fontsize=8)
    for name in reversed(names):
        xs = [row["results"][name]["ms"] or float("nan") for row in rows]
        axes.scatter(xs, range(len(rows)), 24, COLOURS.get(name, "#2e9e5b"), label=title_of(name))
    axes.set_yticks(range(len(rows)), [label_of(row) for row in rows], fontsize=8)
    axes.set(xscale="log", xlabel="milliseconds (less is better)", ylim=(len(rows), -1))
    axes.margins(x=0.1)
    axes.grid(axis="x", color="#eceef0")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(run["device"], fontsize=11)
    figure.legend(loc="outside lower center", ncols=len(names), frameon=False, reverse=True)
    # A fixed salt and no date: the same results give the same file.
    with mpl.rc_context({"svg.hashsalt": "0", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    here = Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=here)
    parser.add_argument("--docs", type=Path, default=here.parent / "docs")
    args = parser.parse_args()

    sections = [INTRODUCTION]
    for source in sorted(args.results.glob("*.json")):
        run = json.loads(source.read_text())
        chart = args.docs / f"results-{source.stem}.svg"
        draw_chart(run, chart)
        versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
        threads = f"; {run['cpu_threads']} CPU threads" if run["kind"] == "host" else ""
        options = f"--budget {run['budget_s']} --rounds {run.get('rounds', 1)}"
        sections.append(
            f"## {source.stem}\n\nOn {run['device']}; {versions}{threads}; `{options}`.\n\n"
            f"![Time of each call]({chart.name})\n"
        )
        for group in dict.fromkeys(row["group"] for row in run["rows"]):
            rows = [row for row in run["rows"] if row["group"] == group]
            sections.append(group_section(group, rows, run["kind"]))
    (args.docs / "results.md").write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
