"""Pages made from axes and tables that are written out here, and ways to look into any page."""

import base64
import json
import re
import zlib

import numpy as np
from bs4 import BeautifulSoup

from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import TEXT, Axis, Value
from unbraid.axes.features import Vocabulary
from unbraid.report import page
from unbraid.report.contents import Contents
from unbraid.seeds import stable_id
from unbraid.settings.validation import default_config
from unbraid.storage.frames import Table

OURS = ("prompt", "response", "group", "spans")


def yes_or_no(number, phrase, share=0.1, **fields):
    """An axis whose value 1 is that a response has the phrase."""
    name = f"“{phrase}”"
    values = [Value(f"no {name}", 1 - share, is_absence=True), Value(name, share, 9, [phrase])]
    return Axis(f"{name} or not", values, TEXT, number=number, **fields)


def group(axes, **fields):
    return Group(100, 800, fields.pop("was_searched", True), Vocabulary([], []), axes, **fields)


def tables(groups, rows):
    """The responses and their values. Each row has a `response`, and perhaps other columns."""
    responses, values = [], []
    for row in rows:
        row = {"prompt": "A prompt", "group": "default"} | row
        ids = {"sample_id": stable_id(row["prompt"], row["response"])}
        others = json.dumps({name: cell for name, cell in row.items() if name not in OURS})
        own = {name: cell for name, cell in row.items() if name in OURS}
        responses.append(own | ids | {"prompt_id": stable_id(row["prompt"]), "columns": others})
        read, spans = [None] * 10, []
        for axis in groups[row["group"]].axes:
            value = next(n for n, e in enumerate(axis.values) if e.markers and e.share < 0.55)
            found = list(re.finditer(re.escape(axis.values[value].markers[0]), row["response"]))
            read[axis.number] = value if found else int(not value)
            spans += [{"axis": axis.number, "start": e.start(), "end": e.end()} for e in found]
        values.append(ids | {"values": read, "spans": spans})
    return (
        Table.write(None, "responses", [responses], {}),
        Table.write(None, "axis_values", [values], {}),
    )


def page_of(groups, rows=None, names=None, show=(), **contents):
    """`groups` are given by name, or else are the axes of the only group."""
    groups = groups if isinstance(groups, dict) else {"default": group(groups)}
    rows = rows or [{"response": f"{n} " + "heap" * (n == 0)} for n in range(10)]
    config = default_config() | {"axes": names or {}, "report": {"columns": list(show)}}
    axes = Axes(groups, len(rows)).named(config["axes"])
    return page.page_of(Contents(axes, *tables(groups, rows), **contents), config)


def texts(html, selector):
    return [" ".join(e.text.split()) for e in BeautifulSoup(html, "html.parser").select(selector)]


def packed_in(html):
    """The page's compressed parts, as bytes by their ids. It may be escaped, as in a frame."""
    quote, end = '(?:"|&quot;)', "(?:>|&gt;)"
    found = re.findall(rf"text/plain{quote} id={quote}(\w+){quote}{end}([\w+/=]+)", html)
    assert len(found) == 3
    return {name: zlib.decompress(base64.b64decode(text)) for name, text in found}


def all_text_in(html):
    """All that a page holds, for checking what it must not."""
    packed = packed_in(html)
    return re.sub(r"[\w+/=]{100,}", "", html) + (packed["data"] + packed["texts"]).decode()


class Unpacked:
    """A page's data, as its script reads it."""

    def __init__(self, html):
        packed = packed_in(html)
        self.data, self._planes = json.loads(packed["data"]), packed["cells"]
        self.responses, self.prompts = json.loads(packed["texts"]).values()
        self.columns = {each["name"]: each for each in self.data["columns"]}

    def cells(self, stored):
        size, bits = self.data["size"], stored["bits"]
        planes = np.frombuffer(self._planes, np.uint8).reshape(-1, (size + 7) // 8)
        own = np.unpackbits(planes[stored["first"] :][:bits], 1, size, "little").astype(np.uint64)
        whole = (own << np.arange(bits, dtype=np.uint64)[:, None]).sum(0)
        if stored["isFloat"]:
            return whole.astype(f"u{bits // 8}").view(f"f{bits // 8}")
        return whole.astype(int)

    def values(self, axis):
        return self.cells(self.data["values"][axis]) - 1

    def column(self, name):
        cells, labels = self.cells(self.columns[name]["cells"]), self.columns[name]["labels"]
        return [[None, *labels][each] for each in cells] if labels else cells.tolist()
