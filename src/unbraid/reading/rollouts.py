"""The logs of verl, verifiers, lm-evaluation-harness and batch APIs, as ordinary records."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.agent_logs import converter_for, objects_in
from unbraid.reading.columns import lookup, unpacked
from unbraid.reading.formats import Record, records_by_file
from unbraid.reading.memory_tables import Source
from unbraid.reading.messages import BEGINS_THE_RESPONSE

# verl decodes a chat without its special tokens, which leaves each role alone on a line.
VERL_ROLE = re.compile(r"(?:\A|\n)(system|user|assistant|model|tool)(?:\n+|\Z)")
VERL_TOOL_RESULT = re.compile(
    r"\n?(?:user|tool)\n(<tool_response>.*?</tool_response>)\s*(?:assistant\n|\Z)", re.DOTALL
)


def rollout_records(path: Source, headings: Collection[str]) -> Iterator[Record]:
    """Stream the source's records, converted if a file's first one shows that a tool wrote it."""
    is_a_folder = isinstance(path, Path) and path.is_dir()
    requests = _batch_requests(path, headings) if is_a_folder else {}
    unanswered = dict(requests)
    for file in records_by_file(path, headings, is_a_log=True):
        unread: list[Record] = []
        records = _readable(file, unread)
        if (first := next(records, None)) is None or (requests and _is_a_request(first)):
            yield from unread
            continue
        records, names = chain([first], records), first.fields.keys()
        if {"resps", "filter"} <= names:
            yield from _lm_eval(records)
        elif isinstance(first.fields.get("traces"), list):
            yield from chain.from_iterable(map(_verifiers_traces, records))
        elif {"input", "output", "step"} <= names:
            yield from map(_verl, records)
        elif requests:
            for record in records:
                unanswered.pop(name := str(record.fields.get("custom_id")), None)
                if name not in requests:
                    raise UserError(
                        f"{record.where}: no request in {path} has the custom_id {name!r}. "
                        "Give every input file of the batch, or none."
                    )
                yield replace(record, fields=requests[name].fields | record.fields)
        elif convert := converter_for(first.fields):
            yield from chain.from_iterable(map(convert, records))
        else:
            yield from records
        yield from unread
    yield from unanswered.values()  # so that they are counted as missing


def _readable(records: Iterable[Record], unread: list[Record]) -> Iterator[Record]:
    """The records that have fields. The others are put into `unread`, past the converters."""
    for record in records:
        if record.left_out_as:
            unread.append(record)
        else:
            yield record


def _is_a_request(record: Record) -> bool:
    names = record.fields.keys()
    return (
        "custom_id" in names
        and not names.isdisjoint({"body", "params"})
        and names.isdisjoint({"response", "result"})
    )


def _batch_requests(folder: Source, headings: Collection[str]) -> dict[str, Record]:
    """The requests in a batch's input files, by `custom_id`. Only they hold its prompts."""
    requests: dict[str, Record] = {}
    for file in records_by_file(folder, headings, is_a_log=True):
        records = _readable(file, [])
        if (first := next(records, None)) and _is_a_request(first):
            for record in chain([first], records):
                earlier = requests.setdefault(str(record.fields.get("custom_id")), record)
                if any(earlier.fields.get(e) != record.fields.get(e) for e in ("body", "params")):
                    raise UserError(
                        f"{record.where}: another request has this custom_id ({earlier.where}). "
                        "Give one batch at a time."
                    )
    return requests


def _lm_eval(records: Iterable[Record]) -> Iterator[Record]:
    """lm-evaluation-harness logs each document once for each filter. Those rows become one.

    A column that depends on the filter gets a field for each, as in `exact_match.strict-match`.
    """
    documents: dict[tuple[str, int], dict[str, Record]] = defaultdict(dict)
    seen = Counter[tuple[str, str]]()
    for record in records:
        fields, name = record.fields, str(record.fields.get("filter"))
        own = [fields.get(e) for e in ("doc_id", "doc", "arguments", "prompt", "resps")]
        seen[key := json.dumps(own, default=str), name] += 1
        documents[key, seen[key, name]][name] = record
    varying = {
        column
        for first, *rest in (rows.values() for rows in documents.values())
        for other in rest
        for column in first.fields | other.fields
        if first.fields.get(column) != other.fields.get(column)
    }
    for rows in documents.values():
        first = rows[min(rows)]
        if isinstance(lookup(first.fields, "resps.0.0"), list):
            raise UserError(
                f"{first.where}: this task logs the likelihoods of given choices, and no "
                "responses. Give the samples of a `generate_until` task."
            )
        by_filter = {c: {n: rows[n].fields.get(c) for n in sorted(rows)} for c in sorted(varying)}
        fields = first.fields | by_filter | {"filter": ", ".join(sorted(rows))}
        asked = lookup(fields, "arguments.gen_args_0.arg_0") or lookup(fields, "arguments.0.0")
        # A chat for an API is logged as JSON text, alone in a list.
        asked = unpacked(asked[0]) if isinstance(asked, list) and len(asked) == 1 else asked
        if not asked and fields.get("doc"):
            asked = json.dumps(fields["doc"], ensure_ascii=False)
        yield replace(first, fields={"prompt": asked} | fields, repeats=len(rows) - 1)


def _verl(record: Record) -> Record:
    """Gives the chat in `input`, and any tools' results in `output`, their roles again."""
    fields = dict(record.fields)
    before, *pieces = VERL_ROLE.split(str(fields.get("input")))
    turns = [{"role": r, "content": c} for r, c in zip(pieces[::2], pieces[1::2], strict=True)]
    if not before and len(turns) > 1 and turns[-1]["role"] in ("assistant", "model"):
        fields["input"] = turns[:-1]
        fields |= {"prefill": turns[-1]["content"]} if turns[-1]["content"] else {}
    pieces = VERL_TOOL_RESULT.split(str(fields.get("output")))
    if len(pieces) > 1:
        roles = ("assistant", "tool")
        fields["output"] = [{"role": roles[n % 2], "content": e} for n, e in enumerate(pieces)]
    return replace(record, fields=fields)


def _verifiers_traces(record: Record) -> Iterator[Record]:
    """A record for each trace of an episode of verifiers or prime-rl."""
    episode = dict(record.fields)
    # There it names one task's rollouts, and not a kind of prompt.
    episode["rollout_group"] = episode.pop("group", None)
    for trace in objects_in(episode.get("traces")) or [{}]:
        rewards = trace["rewards"] if isinstance(trace.get("rewards"), dict) else {}
        weighted: list[tuple[Any, Any]] = [
            (e.get("score"), e.get("weight", 1)) if isinstance(e, dict) else (e, 1)
            for e in rewards.values()
            if e is not None
        ]
        has_total = weighted and all(isinstance(e, int | float) for e in chain(*weighted))
        calls = [each for each in objects_in(trace.get("calls")) if not each.get("error")]
        was_stopped = str(trace.get("stop_condition")).startswith(("max_", "compaction_failed"))
        own = {
            "messages": _conversation_in(objects_in(trace.get("nodes"))),
            "reward": sum(score * weight for score, weight in weighted) if has_total else None,
            "rewards": rewards,
            "is_truncated": was_stopped or lookup(calls[-1:], "0.finish_reason") == "length",
            "traces": [{k: e for k, e in trace.items() if k not in ("nodes", "calls", "tools")}],
        }
        yield replace(record, fields=episode | own)


def _conversation_in(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A tree of messages in reading order: the prompt, then each branch in the order they ended.

    A turn that the model wrote again is left out, with all that followed from it.
    """
    parents = [
        e["parent"] if isinstance(e.get("parent"), int) and 0 <= e["parent"] < n else None
        for n, e in enumerate(nodes)
    ]
    written = [
        n for n, e in enumerate(nodes) if e.get("sampled", lookup(e, "message.role") == "assistant")
    ]
    last_try = {parents[n]: n for n in written}
    paths: dict[int | None, list[int]] = {None: []}
    for n, parent in enumerate(parents):
        if parent in paths and (n not in written or last_try[parent] == n):
            paths[n] = [*paths[parent], n]
    first = next((n for n in written if n in paths), None)
    inner = {parents[n] for n in paths if n is not None}
    order = dict.fromkeys(chain(paths[first], *(e for n, e in paths.items() if n not in inner)))
    return [
        nodes[n]["message"] | {BEGINS_THE_RESPONSE: n == first}
        for n in order
        if isinstance(nodes[n].get("message"), dict)
    ]
