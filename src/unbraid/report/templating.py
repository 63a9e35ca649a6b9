"""Fill the templates beside this file. Every value is escaped unless a template marks it safe."""

import base64
import hashlib
import html
import json
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATES = Path(__file__).with_name("templates")


class Script(NamedTuple):
    text: str
    digest: str  # the page's security policy allows only the script with this hash


def script(name: str) -> Script:
    text = (TEMPLATES / name).read_text(encoding="utf-8")
    return Script(text, base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())


def as_json(data: Any) -> str:
    """Return JSON for a <script> element. It has no `<`, which could end the element early."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def in_a_frame(page: str) -> str:
    """Wrap a page in an iframe for a notebook, so that its styles and script stay inside."""
    text = html.escape(page.replace('href="#', 'href="about:srcdoc#'))
    style = "width: 100%; height: 40rem; border: 1px solid #ddd; background: #fff"
    return f'<iframe sandbox="allow-scripts" srcdoc="{text}" style="{style}"></iframe>'


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
