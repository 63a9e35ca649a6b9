"""Fill the templates beside this file. Every value is escaped unless a template marks it safe."""

import base64
import hashlib
import html
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATES = Path(__file__).with_name("templates")
_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Script(NamedTuple):
    text: str
    digest: str  # the page's security policy allows only the script with this hash


def script(*names: str) -> Script:
    """Join some files into one script."""
    parts = ((TEMPLATES / name).read_text(encoding="utf-8") for name in names)
    text = "\n".join(['"use strict";', *parts])
    return Script(text, base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())


def in_a_frame(page: str) -> str:
    """Wrap a page in an iframe for a notebook, so that its styles and script stay inside."""
    style = "width: 100%; height: 40rem; border: 1px solid #ddd; background: #fff"
    sandbox = "allow-scripts allow-downloads"
    return f'<iframe sandbox="{sandbox}" srcdoc="{html.escape(page)}" style="{style}"></iframe>'


def fill(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
