"""Draw a host's time and memory. As SVG, since every run gets it, and Matplotlib takes a second."""

from html import escape
from itertools import accumulate

from tfsm.hook.protocol.status import ACTIVITIES, Status, duration, size

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#56b4e9", "#cc79a7", "#d55e00", "#666666", "#cccccc")
LEFT, WIDTH, TOP, HEIGHT = 70.0, 900, 10, 110


def section(host: Status, is_named: bool) -> str:
    rows = [row for row in host.timeline if sum(row[2:])]
    if not rows:
        return ""
    split, end = host.split, rows[-1][0]
    legend = "".join(
        f'<span><i style="background: {colour}"></i>{escape(name)} '
        f"{split[name] / sum(split.values()):.0%}</span> "
        for name, colour in zip(ACTIVITIES, COLOURS, strict=True)
        if split[name]
    )
    most = max(row[1] for row in rows) or 1
    points = " ".join(f"{_x(row[0] / end)},{_y(row[1] / most)}" for row in rows)
    memory = f'<polyline points="{points}" fill="none" stroke="{COLOURS[0]}" stroke-width="2"/>'
    return (
        f"<section>\n<h1>Time and memory{f' on {escape(host.host)}' * is_named}</h1>\n"
        f'<h2>Where the time went</h2>\n<p class="legend">{legend}</p>\n'
        f"{_chart('The share of the time that each activity took', _bars(rows), '100%', end)}"
        f"<h2>Memory</h2>\n{_chart('Memory over the run', memory, size(most * 10**6), end)}"
        "</section>\n"
    )


def _bars(rows: list[list[float]]) -> str:
    bars, start, end = [], 0.0, rows[-1][0]
    for stop, _, *times in rows:
        for colour, seconds, below in zip(COLOURS, times, accumulate(times), strict=True):
            if seconds:
                bars.append(
                    f'<rect x="{_x(start / end)}" width="{WIDTH * (stop - start) / end:.1f}" '
                    f'y="{_y(below / sum(times))}" height="{HEIGHT * seconds / sum(times):.1f}" '
                    f'fill="{colour}" shape-rendering="crispEdges"/>'
                )
        start = stop
    return "".join(bars)


def _chart(title: str, shapes: str, top: str, seconds: float) -> str:
    labels = [(LEFT - 6, _y(1) + 4, "end", top), (LEFT - 6, _y(0), "end", "0")]
    labels += [(_x(n / 4), _y(0) + 16, "middle", duration(seconds * n / 4)) for n in range(5)]
    texts = (f'<text x="{x}" y="{y}" text-anchor="{at}">{text}</text>' for x, y, at, text in labels)
    axes = f'<path d="M{LEFT},{TOP}v{HEIGHT}h{WIDTH}" fill="none" stroke="#57606a"/>'
    box = f"0 0 {LEFT + WIDTH + 40} {TOP + HEIGHT + 24}"
    content = shapes + axes + "".join(texts)
    return f'<svg viewBox="{box}" role="img" aria-label="{title}">{content}</svg>\n'


def _x(share: float) -> float:
    return round(LEFT + WIDTH * share, 1)


def _y(share: float) -> float:
    return round(TOP + HEIGHT * (1 - share), 1)
