"""report.html: one file that loads nothing. It runs as a child of the launcher."""

import sys
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from tfsm.report import notes, pictures
from tfsm.report.notes import Note

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>tfsm report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff;
       max-width: 62rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; margin: 0; }
h2 { font-size: 1rem; margin: 1.2rem 0 .3rem; }
section + section { border-top: 2px solid #d0d7de; margin-top: 2rem; padding-top: 1.5rem; }
.message { white-space: pre-wrap; overflow-wrap: anywhere; margin: .5rem 0; }
pre { background: #f6f8fa; padding: .5rem 0; margin: 0; overflow-x: auto; }
pre > * { display: block; padding: 0 .7rem; }
mark { background: #ffe3e0; }
.scrolls { overflow: auto; max-height: 28rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15rem .7rem; border-bottom: 1px solid #d0d7de; text-align: right; }
th:first-child, td:first-child { text-align: left; }
.curves { width: 100%; }
figure { display: inline-block; margin: 0 .4rem .3rem 0; width: 6.5rem; text-align: center;
         vertical-align: top; overflow-wrap: anywhere; font-size: .85rem; }
figure img { width: 100%; image-rendering: pixelated; display: block; }
</style>
"""


def write(output: Path) -> None:
    text = HEAD + "".join(map(_section, notes.read(output))) + "</html>\n"
    partial = output / f".{notes.PAGE}"
    partial.write_text(text, encoding="utf-8", errors="replace")
    partial.replace(output / notes.PAGE)


def _section(note: Note) -> str:
    parts = [
        f"<h1>{escape(note['rule'])}, at step {note['step']}</h1>",
        f'<p class="message">{escape(note["message"])}</p>',
    ]
    if note["source"]:
        parts += [f"<h2>{escape(note['file'])}, line {note['line']}</h2>", _source(note)]
    if any(note["history"].values()):
        curves = pictures.curves(note["history"], note["step"])
        parts += ["<h2>Up to here</h2>", f'<img class="curves" alt="Curves" src="{curves}">']
    if note["layers"]:
        parts += ["<h2>Layers</h2>", _table(note["layers"])]
    if note["batch"]:
        parts += ["<h2>The batch</h2>", _table(note["batch"])]
    if note["pictures"]:
        parts += ["<p></p>", *map(_figure, note["pictures"])]
    elif note["rows"]:
        parts += ["<h2>Its first rows</h2>", _table(note["rows"])]
    return "<section>\n" + "\n".join(parts) + "\n</section>\n"


def _source(note: Note) -> str:
    lines = []
    for number, text in note["source"]:
        tag = "mark" if number == note["line"] else "span"
        lines.append(f"<{tag}>{number:4}  {escape(text)}</{tag}>")
    return f"<pre>{''.join(lines)}</pre>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(row("td", cells) for cells in rows[1:])
    return f'<div class="scrolls"><table>\n{row("th", rows[0])}{body}</table></div>'


def _figure(picture: Note) -> str:
    image = pictures.image(picture["pixels"], picture["shape"])
    caption = f"<figcaption>{escape(picture['label'])}</figcaption>"
    return f'<figure><img alt="A picture of the batch" src="{image}">{caption}</figure>'


if __name__ == "__main__":
    write(Path(sys.argv[1]))
