"""Figures over time as an SVG, one panel each, from zero."""

import math

WIDTH, PANEL, HEIGHT, LEFT = 700, 110, 70, 50


def panels(samples):
    """`samples` are pairs of seconds and a dictionary of figures."""
    figures, end = samples[0][1], samples[-1][0]
    bottom = PANEL * len(figures)
    parts = [panel(name, samples, PANEL * at + 30) for at, name in enumerate(figures)]
    parts += [
        text(LEFT + WIDTH * 60 * minute / end, bottom + 8, f"{minute} min", "middle")
        for minute in range(0, round(end / 60) + 1, 5)
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 30}" '
        f'height="{bottom + 20}" font-family="sans-serif" font-size="12">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n{"".join(parts)}</svg>\n'
    )


def panel(name, samples, top):
    most = max(1, *(figures[name] for _, figures in samples))
    unit = 10 ** math.floor(math.log10(most)) / 2
    ceiling = unit * (most // unit + 1)
    line = " ".join(
        f"{LEFT + WIDTH * seconds / samples[-1][0]:.0f},"
        f"{top + HEIGHT * (1 - figures[name] / ceiling):.1f}"
        for seconds, figures in samples[::2]
    )
    return (
        text(LEFT, top - 6, name, "start")
        + text(LEFT - 6, top + 8, f"{ceiling:g}", "end")
        + text(LEFT - 6, top + HEIGHT, "0", "end")
        + f'<rect x="{LEFT}" y="{top}" width="{WIDTH}" height="{HEIGHT}" fill="#f3f4f6"/>\n'
        + f'<polyline points="{line}" fill="none" stroke="#1d4ed8" stroke-width="1.5"/>\n'
    )


def text(x, y, words, anchor):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{words}</text>\n'
