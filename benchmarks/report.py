"""Turns each JSON file here, from ``bench --json``, into a table and a chart under docs/."""

import argparse
import csv
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from torch_xpu_linalg.benchmark.measure import BASELINES
from torch_xpu_linalg.benchmark.table import format_errors, format_ms
from torch_xpu_linalg.benchmark.whole import format_shares

Record = dict[str, Any]

INTRODUCTION = """\
# Benchmark results

`make report` writes this page from the JSON files in [benchmarks/](../benchmarks), which
`torch-xpu-linalg bench --json` writes. [The command's reference](cli.md#bench) gives the method and
explains the columns. Times are in milliseconds, and the dtype is float32 unless it is named.

"Best peer" is the fastest other implementation that we have timed on an H100, in a separate run
([h100-peers.csv](../benchmarks/h100-peers.csv)). A "-" means stock, or that none was timed.
For batches of `eigh`, JAX calls cuSOLVER's batched routine, as torch does from 2.12.
The contest entry is the best public CUDA entry to GPU MODE's `qr_v2`. Its errors are 3e-4 to 1e-2.
"""
HERE = Path(__file__).resolve().parent
# The headings of files, in the page's order, and of groups of rows.
RUNS = {
    "h100-programs": "Whole programs on an H100",
    "h100": "QR on an H100",
    "h100-eigh-svd": "Eigenvalues and the SVD on an H100",
    "h100-plugin-alone": "Least squares, pivoted QR, derivatives and more on an H100",
    "h100-sycl": "The Intel half's kernels on an H100",
    "host-qr": "The Intel half's QR on a CPU",
    "host-fp8-nested": "FP8 and nested tensors on a CPU",
}
GROUPS = {
    "board": "The shapes of GPU MODE's QR contest",
    "small": "Many small matrices",
    "batched": "Batches of larger matrices",
    "tall": "Tall matrices",
    "single": "Single square matrices",
    "dtypes": "Double precision and complex numbers",
    "apply": "Forming and applying Q",
    "extras": "Other calls",
    "others": "Other calls",
    "many": "Lists of matrices",
    "sweep": "A sweep over shapes",
    "qr": "QR",
    "qr_faster": "More shapes of QR",
    "qr_backward": "QR with its backward pass",
    "qr_cliffs": "QR's hardest cases",
    "lstsq": "Least squares",
    "pivoted": "Pivoted QR",
    "eigh": "Eigenvalues and vectors",
    "eigh_board": "The shapes of GPU MODE's eigensolver contest",
    "eigvalsh": "Eigenvalues alone",
    "svd": "The SVD",
    "svd_large": "The SVD of large matrices",
    "svdvals": "Singular values alone",
    "cholesky": "Cholesky",
    "fp8": "FP8 products",
    "nested": "Nested with dense tensors",
}
COLOURS = {"default": "#0b63c5", "stock": "#9aa0a6", "cpu": "#9aa0a6", "onemkl": "#e08a1e"}


def contenders_of(results: Record) -> tuple[list[str], str | None]:
    """All the contenders, the plugin's first, and the baseline among them."""
    names = list(results)
    return names, next((name for name in names[:0:-1] if name in BASELINES), None)


def title_of(name: str) -> str:
    return {"default": "plugin", "cpu": "torch on the CPU"}.get(name, name)


def label_of(row: Record) -> str:
    dtype = "" if row["dtype"] == "float32" else f" {row['dtype']}"
    return f"{row['op']} {row['shape'].replace('x', '×').replace('+', ' + ')}{dtype}"


def h100_peers() -> dict[str, Record]:
    with (HERE / "h100-peers.csv").open(newline="") as file:
        return {label_of(row): row for row in csv.DictReader(file)}


def cells_of(
    row: Record, names: list[str], baseline: str | None, peers: dict[str, Record]
) -> dict[str, str]:
    results = row["results"]
    ours = results[names[0]]
    cells = {"Call": label_of(row)}
    cells |= {title_of(name): format_ms(results[name]["ms"]) for name in names}
    if baseline:
        theirs = results[baseline]["ms"]
        cells["Speed-up"] = f"{format_ms(theirs / ours['ms'])}×" if theirs and ours["ms"] else "-"
    if peers:
        peer = peers.get(label_of(row))
        cells["Best peer"] = f"{peer['ms']} ({peer['peer']})" if peer else "-"
    cells["Errors"] = ours["failure"] or format_errors(ours["errors"])
    if baseline:
        cells[f"Errors, {title_of(baseline)}"] = format_errors(results[baseline]["errors"])
    cells["Workspace, MiB"] = (
        "-" if ours["workspace_mib"] is None else f"{ours['workspace_mib']:.0f}"
    )
    cells["Back end"] = ", ".join(ours["backends"])
    return cells


def table_of(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] + ["--:"] * (len(rows[0]) - 1), *(x.values() for x in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def group_section(group: str, rows: list[Record], peers: dict[str, Record]) -> str:
    names, baseline = contenders_of(rows[0]["results"])
    # Stock is a peer only for a run that did not time it, and none is for a forced back end.
    peers = {
        label: peers[label]
        for label in map(label_of, rows)
        if label in peers and names[0] == "default" and peers[label]["peer"] != baseline
    }
    body = [cells_of(row, names, baseline, peers) for row in rows]
    means = dict.fromkeys(body[0], "") | {"Call": "Geometric mean"}
    for name in names:
        times = [row["results"][name]["ms"] for row in rows]
        means[title_of(name)] = format_ms(statistics.geometric_mean(times) if all(times) else None)
    return f"### {GROUPS.get(group, group)}\n\n{table_of([*body, means])}"


def draw_chart(rows: dict[str, Record], title: str, path: Path) -> None:
    """A dot for each contender's time on a log scale, joined along each row."""
    names, baseline = contenders_of(next(iter(rows.values())))
    figure = Figure(figsize=(9, 1.4 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for y, results in enumerate(rows.values()):
        times = {name: result["ms"] for name, result in results.items() if result["ms"]}
        if baseline in times and names[0] in times:
            axes.plot([times[names[0]], times[baseline]], [y, y], color="#d0d4d9", zorder=1)
            speed_up = f"  {format_ms(times[baseline] / times[names[0]])}×"
            axes.text(max(times.values()), y, speed_up, va="center", fontsize=8)
    for name in reversed(names):
        xs = [results[name]["ms"] or float("nan") for results in rows.values()]
        axes.scatter(xs, range(len(rows)), 24, COLOURS.get(name, "#2e9e5b"), label=title_of(name))
    axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
    axes.set(xscale="log", xlabel="milliseconds (less is better)", ylim=(len(rows), -1))
    axes.margins(x=0.1)
    axes.grid(axis="x", color="#eceef0")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=11)
    figure.legend(loc="outside lower center", ncols=len(names), frameon=False, reverse=True)
    # A fixed salt and no date: the same results give the same file.
    with mpl.rc_context({"svg.hashsalt": "0", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def programs_section(run: Record) -> str:
    body = []
    for program in run["programs"]:
        ours, stock = program["results"]["default"], program["results"].get("stock", {})
        gain, difference = program["speed_up"], program["difference"]
        body.append(
            {
                "Program": f"{program['name']} {program['dtype']}".removesuffix(" float32"),
                "plugin": ours["failure"] or format_ms(ours["ms"]),
                "stock": "fails" if stock.get("failure") else format_ms(stock.get("ms")),
                "Speed-up": f"{format_ms(gain)}×" if gain else "-",
                "Difference": "-" if difference is None else f"{difference:.1e}",
                "Where the plugin's time goes": format_shares(program["shares"]),
            }
        )
    means = [
        dict.fromkeys(body[0], "") | {"Program": title, "Speed-up": f"{format_ms(run[key])}×"}
        for title, key in (("Geometric mean", "geometric_mean"), ("Median", "median"))
        if run[key]
    ]
    return f"[The programs](programs.md), at their {run['size']} size.\n\n{table_of(body + means)}"


def run_sections(name: str, run: Record, docs: Path) -> list[str]:
    """Also draws the run's chart."""
    if "programs" in run:
        charted = {program["name"]: program["results"] for program in run["programs"]}
        tables = [programs_section(run)]
    else:
        rows = [row for row in run["rows"] if row["group"] != "sweep"] or run["rows"]
        charted = {label_of(row): row["results"] for row in rows}
        peers = h100_peers() if "H100" in run["device"] else {}
        tables = [
            group_section(group, [row for row in run["rows"] if row["group"] == group], peers)
            for group in dict.fromkeys(row["group"] for row in run["rows"])
        ]
    chart = docs / f"results-{name}.svg"
    draw_chart(charted, run["device"], chart)
    versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
    threads = f"; {run['cpu_threads']} CPU threads" if run["kind"] == "host" else ""
    options = f"--budget {run['budget_s']} --rounds {run.get('rounds', 1)}"
    # Other pages link to the anchor, which outlasts a change of title.
    heading = (
        f'<a id="{name}"></a>\n\n## {RUNS.get(name, name)}\n\n'
        f"On {run['device']}; {versions}{threads}; `{options}`.\n\n![The times]({chart.name})\n"
    )
    return [heading, *tables]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=HERE)
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs")
    args = parser.parse_args()

    sources = {path.stem: path for path in sorted(args.results.glob("*.json"))}
    sections = [INTRODUCTION]
    for name in dict.fromkeys([*RUNS, *sources]):
        if name in sources:
            sections += run_sections(name, json.loads(sources[name].read_text()), args.docs)
    (args.docs / "results.md").write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
