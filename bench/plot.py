"""The figures of the manual."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "attnc"}):
        figure.savefig(path, dpi=150, metadata={"Date": None})


def plot_decode_rates(
    path: Path, title: str, curves: dict[str, dict[int, float]], peers: set[str]
) -> None:
    """`curves` gives each engine's tokens per second by cache depth."""
    depths = sorted({depth for curve in curves.values() for depth in curve})
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    peer_markers = iter("s^vD" * len(peers))
    for name, curve in curves.items():
        points = list(curve), list(curve.values())
        if name in peers:
            axes.plot(*points, "--", marker=next(peer_markers), color="dimgrey", label=name)
        else:
            axes.plot(*points, marker="o", label=f"attnc {name}")
    axes.set_xscale("symlog", base=2, linthresh=depths[1], linscale=1)
    axes.set_xticks(depths, [f"{depth:,}" for depth in depths])
    axes.minorticks_off()
    axes.set(title=title, xlabel="Tokens in the cache", ylabel="Decode, tokens/s")
    axes.set_xlim(-depths[1] / 10, depths[-1] * 1.2)
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    save(figure, path)


def plot_divergences(
    path: Path, panels: dict[str, dict[str, dict[str, tuple[float, float]]]]
) -> None:
    """`panels` gives the megabytes and the divergence by model, series and weight type."""
    figure = Figure(figsize=(3.7 * len(panels) + 0.6, 4.6), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
    for axes, (model, all_series) in zip(row, panels.items(), strict=True):
        for name, points in all_series.items():
            ours = name.startswith("attnc")
            sizes, divergences = zip(*points.values(), strict=True)
            style = {"marker": "o"} if ours else {"marker": "s", "ls": "", "color": "dimgrey"}
            (line,) = axes.plot(sizes, divergences, label=name, **style)
            offset, side = ((-5, -9), "right") if "calibrate" in name else ((6, 2), "left")
            for label, point in points.items():
                look = {"ha": side, "fontsize": 8, "color": line.get_color()}
                axes.annotate(label, point, offset, textcoords="offset points", **look)
        axes.set(title=model, xlabel="File, MB", yscale="log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.margins(x=0.12)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_ylabel("Mean KL divergence")
    handles, labels = row[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    save(figure, path)
