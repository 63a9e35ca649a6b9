"""A user's prompts: one JSON object a line, with a `prompt` and an optional `group`."""

import codecs
import json
import logging
from collections import defaultdict
from pathlib import Path

from unbraid.errors import UserError

logger = logging.getLogger(__name__)
DEFAULT_GROUP = "default"
EXAMPLE = '{"prompt": "Name a colour."}'


def read_prompts(path: Path) -> dict[str, list[str]]:
    """The distinct prompts of each group."""
    group_of: dict[str, str] = {}
    # Not `splitlines`, which also breaks at characters that JSON allows inside a string.
    lines = _read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        prompt, group = _parse(line, where)
        if group_of.get(prompt, group) != group:
            raise UserError(
                f"{where}: this prompt is already in the group {group_of[prompt]!r}. "
                "Keep each prompt in one group."
            )
        if prompt in group_of:
            logger.warning("%s repeats an earlier prompt, which is used once.", where)
        group_of[prompt] = group
    if not group_of:
        raise UserError(f"{path} holds no prompts. Write one a line, like {EXAMPLE}.")
    groups = defaultdict(list)
    for prompt, group in group_of.items():
        groups[group].append(prompt)
    return dict(sorted(groups.items()))


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check prompts.file.") from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error


def _parse(line: str, where: str) -> tuple[str, str]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{where}: not JSON ({error.msg}). Write one object a line, like {EXAMPLE}."
        ) from error
    if not isinstance(record, dict):
        raise UserError(f"{where}: not an object. Write one object a line, like {EXAMPLE}.")
    fields = {key.strip().lower(): value for key, value in record.items()}
    prompt, group = fields.get("prompt"), fields.get("group")
    if not isinstance(prompt, str) or not prompt.strip():
        raise UserError(
            f'{where}: needs a "prompt" that holds text, like {EXAMPLE}. '
            f"Its keys are {list(record)}."
        )
    if isinstance(group, list | dict):
        raise UserError(f'{where}: "group" must be one name, not {group!r}.')
    group = ("" if group is None else str(group).strip()) or DEFAULT_GROUP
    if group == "all":
        raise UserError(f"{where}: the group name 'all' is reserved. Choose another.")
    try:
        (prompt + group).encode()
    except UnicodeEncodeError as error:
        raise UserError(f"{where}: holds half of a \\u escape pair. Remove it.") from error
    return prompt, group
