"""Showing an estimate or a sweep as tables, a figure and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from vct107.utils.console import count
from vct107_bench.results.blocks import Block, Heading, Plot, Table, figures, wrapped
from vct107_hw import Estimate, LayerEstimate, Network, Point

_TOTALS = {
    "area_mm2": "area, mm²",
    "energy_uj": "energy for an image, µJ",
    "latency_ms": "latency, ms",
    "throughput_fps": "throughput, frames a second",
    "power_mw": "power at the frame rate, mW",
    "tops_per_w": "TOPS/W",
    "on_chip_tops_per_w": "TOPS/W without DRAM",
    "rewritable_bytes": "rewritable bytes",
}
_COSTS = "area, mm²", "energy, µJ", "rewritable bytes"
_LAYERS_SHOWN = 10
_LINES = "solid", "dashed", "dotted", "dashdot"


def summary(result: Estimate) -> dict[str, Any]:
    """Return an estimate's design, totals and warnings as JSON values."""
    totals = {name: getattr(result, name) for name in ("macs", "weights", *_TOTALS)}
    return {"design": asdict(result.design), **totals, "warnings": result.warnings}


def as_json(name: str, network: Network, result: Estimate) -> dict[str, Any]:
    """Return all of an estimate as JSON values."""
    return {
        "kind": "estimate",
        "model": name,
        "picture": network.picture,
        **summary(result),
        "uncosted": dict(result.uncosted),
        "components": {name: part._asdict() for name, part in result.components.items()},
        "shared": result.shared._asdict(),
        "layers": [_layer_as_json(row, network, result.design.weight_bits) for row in result.layers],
    }


def _layer_as_json(row: LayerEstimate, network: Network, bits: int) -> dict[str, Any]:
    layer = row.layer
    fields = {name: getattr(layer, name) for name in ("name", "kind", "role", "shape", "macs", "weights")}
    fields |= {"number": network.numbers[layer.id], "input_shapes": [x.shape for x in layer.inputs]}
    fields |= {"nonzero_weights": layer.nonzero_at(bits), "activations": layer.size}
    return fields | {name: value for name, value in vars(row).items() if name != "layer"}


def breakdown(name: str, network: Network, result: Estimate, all_layers: bool) -> Iterator[Block]:
    """Yield an estimate's totals, and its costs by component and by layer."""
    design, wired = result.design, {network.numbers[r.layer.id] for r in result.layers if r.place == "wired"}
    yield Heading(f"An estimate for {name} at {_size(network)}: the {design.kind} design")
    yield (
        f"{result.macs:,} MACs and {result.weights:,} weights. "
        f"{len(wired)} of {count(network.depth, 'layer')} fixed, {design.weight_bits}-bit weights and "
        f"{design.activation_bits}-bit activations, an engine of "
        f"{design.engine:,} MAC units, {design.node_nm:g} nm, {design.fps:g} frames a second."
    )
    yield Table(["", "estimate"], [[label, figures(getattr(result, key))] for key, label in _TOTALS.items()])
    yield Table(["component", *_COSTS], [[name, *map(figures, p)] for name, p in result.components.items()])
    costliest = sorted(result.layers, key=lambda row: -row.energy_uj)[:_LAYERS_SHOWN]
    shown = result.layers if all_layers else costliest
    if len(shown) < len(result.layers):
        yield f"The {len(shown)} of {len(result.layers)} steps that take the most energy. --layers shows all."
    rows = [
        [
            f"{network.numbers[row.layer.id]} {row.layer.name}",
            f"{row.layer.kind}, {row.place}",
            f"{row.layer.macs:,}",
            *map(figures, (row.area_mm2, row.energy_uj, row.rewritable_bytes, row.latency_ms)),
        ]
        for row in shown
    ]
    if any(result.shared):
        rows.append(["shared by all", "", "", *map(figures, result.shared), ""])
    yield Table(["layer", "kind", "MACs", *_COSTS, "latency, ms"], rows, left=2)
    yield from _uncosted(network)
    yield from (f"Warning: {warning}" for warning in result.warnings)


def fronts(
    name: str, network: Network, points: Sequence[Point], max_area_mm2: float | None
) -> Iterator[Block]:
    """Yield a sweep's Pareto fronts as a table and a figure, or the reason why no design fits."""
    fitting, fps = [point for point in points if point.fits], points[0].estimate.design.fps
    limits = f"{fps:g} frames a second" + (f" in {max_area_mm2:g} mm²" if max_area_mm2 else "")
    yield Heading(f"Estimates for {name} at {_size(network)}")
    yield f"{len(fitting):,} of {count(len(points), 'design')} hold {limits}."
    if not fitting:
        fast = [point.estimate.area_mm2 for point in points if point.estimate.holds_fps]
        fastest = max(point.estimate.throughput_fps for point in points)
        if fast:
            yield f"The smallest takes {figures(min(fast))} mm²."
        else:
            yield f"The fastest reaches {fastest:.3g}."
        return
    front = _least_energy_by_depth([point for point in points if point.is_pareto])
    rows = [_front_row(point) for point in front]
    yield (
        "Each pair of bits and LoRA budget has its Pareto front of area and energy. Of its designs with the "
        "same fixed layers, this is the one of least energy; --json has them all."
    )
    yield Table(["bits", "LoRA budget", "fixed layers", "engine", *_COSTS], rows, left=0)
    yield from _uncosted(network)
    if warned := [point for point in front if point.estimate.warnings]:
        largest = max(warned, key=lambda point: point.estimate.area_mm2).estimate
        yield f"{len(warned)} of these come with warnings. Of the largest: {' '.join(largest.warnings)}"
    yield pareto_plot(name, points, max_area_mm2)


def pareto_plot(name: str, points: Sequence[Point], max_area_mm2: float | None) -> Plot:
    """Return the figure of a sweep's Pareto fronts."""
    return Plot("pareto", "Estimated area and energy.", partial(_plot, name, points, max_area_mm2))


def validation_table(checks: pd.DataFrame) -> Table:
    """Return the table of published figures beside their estimates."""
    rows = [
        [
            check["name"],
            check["unit"],
            "fitted" if check["is_calibration"] else "predicted",
            figures(check["published"]),
            figures(check["estimated"]),
            f"{check['error']:+z.0%}",
        ]
        for check in checks.to_dict("records")
    ]
    return Table(["design", "unit", "", "published", "estimate", "error"], rows, left=3)


def _front_row(point: Point) -> list[str]:
    result = point.estimate
    counts = *_bits_and_budget(point), result.design.fixed_layers, result.design.engine
    costs = result.area_mm2, result.energy_uj, result.rewritable_bytes
    return [*(f"{number:,}" for number in counts), *map(figures, costs)]


def _size(network: Network) -> str:
    return f"{network.picture[2]}x{network.picture[1]}"


def _bits_and_budget(point: Point) -> tuple[int, int]:
    return point.estimate.design.weight_bits, point.lora_budget


def _least_energy_by_depth(front: Sequence[Point]) -> list[Point]:
    """Keep a front's last design for each number of fixed layers, since it ends at the least energy."""
    return list(
        {(_bits_and_budget(point), point.estimate.design.fixed_layers): point for point in front}.values()
    )


def _uncosted(network: Network) -> Iterator[str]:
    if listed := ", ".join(f"{name} ({numbers:,} numbers)" for name, numbers in network.uncosted.items()):
        yield f"Not counted, for want of a cost model: {listed}."


def _plot(name: str, points: Sequence[Point], max_area_mm2: float | None) -> Figure:
    figure = Figure(figsize=(8.5, 4.8), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Estimated area (mm²)",
        ylabel="Estimated energy for an image (µJ)",
        xscale="log",
        yscale="log",
    )
    axes.set_title(f"{wrapped(name)}: Pareto fronts, marked with their fixed layers")
    axes.plot(
        *_coordinates([p for p in points if p.estimate.holds_fps]), ".", color="0.85", label="other designs"
    )
    widths, budgets = (sorted({*values}) for values in zip(*map(_bits_and_budget, points), strict=True))
    for (bits, budget), group in groupby((point for point in points if point.is_pareto), _bits_and_budget):
        front, colour = list(group), f"C{widths.index(bits)}"
        label = f"{bits} bits" + (f", LoRA of {budget:,}" if budget else "")
        line = _LINES[budgets.index(budget) % len(_LINES)]
        axes.plot(*_coordinates(front), "o", color=colour, linestyle=line, markersize=3, label=label)
        marked = _least_energy_by_depth(front)
        for point, x, y in zip(marked, *_coordinates(marked), strict=True):
            fixed = str(point.estimate.design.fixed_layers)
            axes.annotate(fixed, (x, y), (-8, -9), textcoords="offset points", color=colour, fontsize=7)
    if max_area_mm2:
        axes.axvline(max_area_mm2, color="0.3", linewidth=0.8, label="area limit")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
    figure.legend(loc="outside right center", fontsize=8)
    return figure


def _coordinates(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [point.estimate.area_mm2 for point in points], [point.estimate.energy_uj for point in points]
