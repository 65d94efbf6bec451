"""`python -m benchmarks [NAME ...]` runs benchmarks, keeps their rows, and writes docs/results.md."""

import json
import os
import platform
import sys
from dataclasses import asdict
from importlib import import_module
from pkgutil import iter_modules

from benchmarks.harness import HERE, MissingDataError

RESULTS = HERE / "results"
VERDICTS = {True: "met", False: "**missed**", None: ""}


def run(name):
    try:
        rows = import_module(f"benchmarks.{name}").measure()
    except MissingDataError as error:
        print(f"{name}: skipped, as {error}")
        return
    for row in rows:
        print(f"{row.work}: {row.ours}; {row.peer}; {row.result}; target {row.target} {VERDICTS[row.met]}")
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    RESULTS.mkdir(exist_ok=True)
    kept = {"machine": machine, "rows": [asdict(row) for row in rows]}
    (RESULTS / f"{name}.json").write_text(json.dumps(kept, indent=1, ensure_ascii=False) + "\n", "utf-8")


def page():
    kept = {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(RESULTS.glob("*.json"))}
    machines = "; ".join(sorted({result["machine"] for result in kept.values()}))
    lines = [
        "# Results",
        "",
        "`make bench` measures these and writes this page; `make bench ONLY=name` runs one.",
        f"Machine: {machines}.",
        "Times are warm medians, with the peer on the same input and cores. The public data sets are not",
        "shipped: put them in the folder that `PERIOP_DATA` names. Figures from simulated patients show only",
        "that the parts work together.",
    ]
    for kind in ("speed", "accuracy"):
        lines += ["", f"## {kind.title()}", ""]
        lines += ["| Work | periop | Peer or baseline | Result | Target | | Benchmark |", "|---" * 7 + "|"]
        for name, result in kept.items():
            for row in (row for row in result["rows"] if row["kind"] == kind):
                cells = [row[key] for key in ("work", "ours", "peer", "result", "target")]
                lines.append(f"| {' | '.join(cells)} | {VERDICTS[row['met']]} | [{name}](#{name}) |")
    lines += ["", "## Methods"]
    for name, result in kept.items():
        methods = dict.fromkeys(row["method"] for row in result["rows"] if row["method"])
        lines += ["", f"### {name}", "", *(f"- {method}" for method in methods)]
    (HERE.parent / "docs" / "results.md").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    every = [
        m.name for m in iter_modules([str(HERE)]) if not m.ispkg and m.name not in ("__main__", "harness")
    ]
    for name in sys.argv[1:] or every:
        run(name)
    page()
