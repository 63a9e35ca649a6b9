"""A user's table of responses: a row for each, or a list of them in a column."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from unbraid.data.conversations import is_message, parsed, text_of
from unbraid.data.fields import Fields
from unbraid.data.formats import Record, folded, read_records
from unbraid.data.prompts import RESPONSE_COLUMNS, Prompt, PromptReader, check_encodable
from unbraid.errors import UserError

logger = logging.getLogger(__name__)
RECORDS_PEEKED = 200
NUMBERED = re.compile(rf"({'|'.join(RESPONSE_COLUMNS)})[ _.-]?(\d+|[a-h])")


class ResponseTable:
    """It is read twice, a row at a time: here for its prompts, and then for its responses."""

    def __init__(
        self, path: Path, column: str | None, template: str | None, response_columns: Sequence[str]
    ) -> None:
        self._path, self._reader = path, PromptReader(path, column, template, is_answered=True)
        peeked = list(islice(self._records(), RECORDS_PEEKED))
        self._columns = _response_columns(peeked, response_columns, column)
        cells = [each for e in peeked if e.is_cells for each in map(e.fields.get, self._columns)]
        self._has_lists_in_cells = bool(cells) and all(map(_is_a_list, filter(None, cells)))
        self.counts: Counter[str] = Counter()  # of each prompt's responses
        self._unequal: set[str] = set()
        missing = 0
        for prompt, responses, others in self._rows():
            missing += responses.count(None)
            self.counts[prompt.text] += len(responses) - responses.count(None)
            self._unequal |= {n for n, e in others.items() if not _is_parallel(e, len(responses))}
        self.prompts = [each for each in self._reader.finish() if self.counts[each.text]]
        if [folded(name) for name in self._columns] != ["response"]:
            source = ", ".join(map(repr, self._columns)) or "the assistant's last turns"
            logger.warning("The responses are taken from %s.", source)
        if missing:
            logger.warning("%d responses are missing (null), and are skipped.", missing)
        if max(self.counts.values()) < 2:
            raise UserError(
                f"{path} has one response to each prompt. A strategy is what differs between "
                "responses to the same prompt, so give several to each, 8 if you can: in rows "
                "that repeat the prompt, or as a list in one column."
            )

    def responses(self) -> Iterator[tuple[Prompt, str, dict[str, Any]]]:
        """Each with its row's other columns. A list of scores is dealt out with the responses."""
        for prompt, responses, others in self._rows():
            for place, response in enumerate(responses):
                if response is not None:
                    own = {n: e[place] for n, e in others.items() if n not in self._unequal}
                    yield prompt, response, others | own

    def _records(self) -> Iterator[Record]:
        return read_records(self._path, self._reader.headings, any_size=True)

    def _rows(self) -> Iterator[tuple[Prompt, list[str | None], dict[str, Any]]]:
        for record in self._records():
            prompt, answer = self._reader.add(fields := Fields(record, self._columns))
            values = [record.fields.get(name) for name in self._columns]
            if self._has_lists_in_cells:
                values = [parsed(each) if each else None for each in values]
            responses = [text for each in values or [answer] for text in _texts(each, record.where)]
            if not values and answer is None:
                raise _unnamed(record, "no column holds responses")
            check_encodable("".join(filter(None, responses)), record.where)
            reference = {"reference": answer} if values and answer is not None else {}
            yield prompt, responses, reference | fields.others()


def _response_columns(
    peeked: Sequence[Record], given: Sequence[str], prompt: str | None
) -> list[str]:
    """None where the responses end the conversations."""
    names = list({name: None for record in peeked for name in record.fields if name != prompt})
    if given and peeked:
        by_spelling = {folded(name): name for name in names} | {name: name for name in names}
        if unknown := [e for e in given if e not in by_spelling and folded(e) not in by_spelling]:
            raise _unnamed(peeked[0], f"there is no column {unknown[0]!r}")
        return [by_spelling.get(each) or by_spelling[folded(each)] for each in given]
    found = [name for name in names if folded(name) in RESPONSE_COLUMNS]
    filled = [
        n for n in found if any(isinstance(e.fields.get(n), str | list | dict) for e in peeked)
    ]
    # Such as `sample`, which may only number the rows.
    filled = [n for n in filled if not all(str(e.fields.get(n)).isdecimal() for e in peeked)]
    if len(filled) > 1:
        raise _unnamed(peeked[0], f"the responses may be in {' or '.join(map(repr, filled))}")
    return filled or [name for name in names if NUMBERED.fullmatch(folded(name))]


def _unnamed(record: Record, cause: str) -> UserError:
    return UserError(
        f"{record.where}: {cause}. Name theirs with --response-column, from {list(record.fields)}."
    )


def _texts(value: Any, where: str) -> list[str | None]:
    """A list is several responses, unless it is one conversation."""
    if isinstance(value, list):
        if value and all(map(is_message, value)) and any(e.get("role") == "user" for e in value):
            return _texts(value[-1], where)
        return [text for each in value for text in _texts(each, where)]
    if isinstance(value, dict):
        for key in ("choices", "message", "content", "text", "value", *RESPONSE_COLUMNS):
            if value.get(key) is not None:
                inner = value[key]
                return [text_of(inner, where)] if key == "content" else _texts(inner, where)
        raise UserError(f'{where}: a response is an object with no "text" or "content". Give text.')
    return [None if value is None else str(value)]


def _is_a_list(cell: str) -> bool:
    value = parsed(cell) if cell.startswith("[") else None
    return isinstance(value, list) and all(isinstance(each, str | dict) for each in value)


def _is_parallel(value: Any, count: int) -> bool:
    """Not so a list of texts: the options of a question may be as many by chance."""
    is_list = isinstance(value, list) and len(value) == count
    return is_list and all(each is None or isinstance(each, int | float) for each in value)
