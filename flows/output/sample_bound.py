"""What `flows bound` prints and writes. `results` holds any subsamples, then the whole sample."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np

from flows.empirical.bound import SampleBound
from flows.output.atomic import replacing
from flows.samples import Samples

COLUMNS = ("epsilon", "risk", "pairs", "n")
CAVEAT = "This is the optimum of this sample. That of the population is usually larger; --trend shows how it grows."
_MOST_NAMES = 8


def _rows(results: list[SampleBound]) -> list[tuple[float, float, int, int]]:
    return [
        (float(epsilon), float(risk), int(pairs), int(result.n))
        for result in results
        for epsilon, risk, pairs in zip(result.epsilon, result.risk, result.pairs, strict=True)
    ]


def _description(samples: Samples, norm: float) -> str:
    ones, names = int(samples.labels.sum()), samples.feature_names
    features = ", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names):,} features"
    return (
        f"Class 0 is {samples.class_names[0]} ({len(samples.labels) - ones:,} rows) and class 1 is "
        f"{samples.class_names[1]} ({ones:,} rows), in {features}, with norm {norm:g}.\n"
        f"{samples.omissions()}"
    )


def print_table(results: list[SampleBound], samples: Samples, norm: float) -> None:
    lines = [COLUMNS, *((f"{e:.12g}", f"{risk:.6g}", f"{pairs:,}", f"{n:,}") for e, risk, pairs, n in _rows(results))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ("  ".join(map(str.rjust, line, widths)) for line in lines)
    print(_description(samples, norm), "", *table, "", CAVEAT, sep="\n")


def print_csv(results: list[SampleBound], samples: Samples, norm: float) -> None:
    print(_description(samples, norm), CAVEAT, sep="\n", file=sys.stderr)
    csv.writer(sys.stdout, lineterminator="\n").writerows([COLUMNS, *_rows(results)])


def print_json(results: list[SampleBound], samples: Samples, norm: float) -> None:
    content = {
        "meaning": "the least adversarial risk on this sample",
        "classes": samples.class_names,
        "features": samples.feature_names,
        "norm": f"{norm:g}",
        "dropped": samples.dropped,
        "left_out": samples.left_out,
        "rows": [dict(zip(COLUMNS, row, strict=True)) for row in _rows(results[-1:])],
        "subsamples": [dict(zip(COLUMNS, row, strict=True)) for row in _rows(results[:-1])],
    }
    print(json.dumps(content, indent=1))


def write_plot(path: Path, results: list[SampleBound], norm: float) -> None:
    from matplotlib.figure import Figure

    from flows.output.style import COLOURS

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    order = np.argsort(results[0].epsilon)
    for rank, result in enumerate(results[::-1]):
        colour = COLOURS["adversarial"] if rank == 0 else str(0.15 + 0.12 * rank)
        axes.plot(result.epsilon[order], result.risk[order], ".-", c=colour, label=f"n = {result.n:,}", zorder=9 - rank)
    axes.set(xlabel=f"ε (norm {norm:g})", ylabel="least adversarial risk", title="The optimum of this sample")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=200)


def write_attack(path: Path, result: SampleBound, samples: Samples) -> None:
    """A line for each ε and pair: its row of class 0, its row of class 1, and where both are moved to."""
    # The words in front also keep a spreadsheet from reading a feature's name as a formula.
    header = [f"{role} {name}" for role in ("class0", "class1", "midpoint") for name in samples.feature_names]
    with replacing(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["epsilon", *header])
        for epsilon in np.unique(result.epsilon).tolist():
            witness = result.witness(epsilon)
            lines = np.hstack([*samples.points[witness.pairs.T], witness.midpoints])
            writer.writerows([epsilon, *line.tolist()] for line in lines)
        text.detach()
