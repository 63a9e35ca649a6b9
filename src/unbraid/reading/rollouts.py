"""Converts the logs of training, evaluation and tracing tools to ordinary records."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import folded, lookup, unpacked
from unbraid.reading.fields import HEADINGS
from unbraid.reading.formats import Record, records_by_file
from unbraid.reading.memory_tables import Source
from unbraid.reading.messages import BEGINS_THE_RESPONSE, is_the_models, turns_in
from unbraid.reading.response_columns import RESPONSE_COLUMNS
from unbraid.storage.tables import Row

# verl decodes a chat without its special tokens, which leaves each role alone on a line.
VERL_ROLE = re.compile(r"(?:\A|\n)(system|user|assistant|model|tool)(?:\n+|\Z)")
VERL_TOOL_RESULT = re.compile(
    r"\n?(?:user|tool)\n(<tool_response>.*?</tool_response>)\s*(?:assistant\n|\Z)", re.DOTALL
)

MISSING, NO_MODEL = "missing responses", "steps of a trace in which no model answers"
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
SYSTEM = "gen_ai.system_instructions"
SPAN_IDS = ("spanId", "span_id", "traceId", "trace_id", "parent_id")
# LangSmith's `run_type` and Langfuse's `type`, for the steps whose output is a program's.
PROGRAMS = ("tool", "retriever", "embedding", "prompt", "parser", "event", "guardrail", "evaluator")


def rollout_records(path: Source, headings: Collection[str]) -> Iterator[Record]:
    """Stream the source's records, converted if a file's first one shows that a tool wrote it."""
    is_a_folder = isinstance(path, Path) and path.is_dir()
    requests = _batch_requests(path, headings) if is_a_folder else {}
    unanswered = dict(requests)
    for file in records_by_file(path, headings, is_a_log=True):
        # A half-written last line has no fields, and so must not reach the converters.
        for is_left_out, group in groupby(file, lambda record: bool(record.left_out_as)):
            first = next(records := iter(group))
            records, names = chain([first], records), first.fields.keys()
            if is_left_out:
                yield from records
            elif requests and _is_a_request(first):
                break
            elif {"resps", "filter"} <= names:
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
            elif convert := _converter_for(first.fields):
                yield from chain.from_iterable(map(convert, records))
            else:
                yield from records
    yield from unanswered.values()  # so that they are counted as missing


def _is_a_request(record: Record) -> bool:
    names = record.fields.keys()
    return (
        "custom_id" in names
        and not names.isdisjoint({"body", "params"})
        and names.isdisjoint({"response", "result"})
    )


def _batch_requests(folder: Source, headings: Collection[str]) -> dict[str, Record]:
    """Return the requests in a batch's input files, which hold its prompts, by `custom_id`."""
    requests: dict[str, Record] = {}
    for file in records_by_file(folder, headings, is_a_log=True):
        records = (record for record in file if not record.left_out_as)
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
    """Merge the rows that lm-evaluation-harness logs for one document, one for each filter.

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
    """Restore the roles of the chat in verl's `input`, and of tools' results in its `output`."""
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
    """Yield a record for each trace of an episode of verifiers or prime-rl."""
    episode = dict(record.fields)
    # In these logs, `group` names one task's rollouts, and not a kind of prompt.
    episode["rollout_group"] = episode.pop("group", None)
    for trace in _objects_in(episode.get("traces")) or [{}]:
        rewards = trace["rewards"] if isinstance(trace.get("rewards"), dict) else {}
        weighted: list[tuple[Any, Any]] = [
            (e.get("score"), e.get("weight", 1)) if isinstance(e, dict) else (e, 1)
            for e in rewards.values()
            if e is not None
        ]
        has_total = weighted and all(isinstance(e, int | float) for e in chain(*weighted))
        calls = [each for each in _objects_in(trace.get("calls")) if not each.get("error")]
        was_stopped = str(trace.get("stop_condition")).startswith(("max_", "compaction_failed"))
        own = {
            "messages": _conversation_in(_objects_in(trace.get("nodes"))),
            "reward": sum(score * weight for score, weight in weighted) if has_total else None,
            "rewards": rewards,
            "is_truncated": was_stopped or lookup(calls[-1:], "0.finish_reason") == "length",
            "traces": [{k: e for k, e in trace.items() if k not in ("nodes", "calls", "tools")}],
        }
        yield replace(record, fields=episode | own)


def _conversation_in(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Flatten a tree of messages: the prompt, then each branch in the order in which it ended.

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


def _converter_for(first: Row) -> Callable[[Record], Iterator[Record]] | None:
    """Return the converter for the agent's log or trace that begins with this row, if any."""
    names = first.keys()
    is_ordinary = any(folded(name) in (*RESPONSE_COLUMNS, *HEADINGS) for name in names)
    if {"trajectory", "history"} <= names and not is_ordinary:
        return _swe_agent
    if "trajectories" in names and not is_ordinary:
        return _art_group
    if {"trajectory_json", "messages"} <= names:
        return _art_row
    if "resourceSpans" in names:
        return _otlp_export
    is_a_span = "attributes" in names and not names.isdisjoint(SPAN_IDS)
    if (is_a_span or OUTPUT in names or OUTPUT in _attributes(first)) and not is_ordinary:
        return _span
    if "run_type" in names or ({"type", "output"} <= names and not names.isdisjoint(SPAN_IDS)):
        return _step_of_a_trace
    if "output" in names and (first.get("object") == "response" or "incomplete_details" in names):
        return _response_object
    return None


def _objects_in(value: Any) -> list[Row]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _swe_agent(record: Record) -> Iterator[Record]:
    """Add a prompt to a SWE-agent run. Only its `history` has the task, after any demonstration."""
    fields = {k: unpacked(e) if k == "info" else e for k, e in record.fields.items()}
    turns = [e for e in turns_in(unpacked(fields.get("history"))) or [] if not e.get("is_demo")]
    start = next((n for n, each in enumerate(turns) if is_the_models(each)), len(turns))
    yield replace(record, fields=fields | {"prompt": turns[:start]} if start else fields)


def _art_group(record: Record) -> Iterator[Record]:
    """Yield a record for each trajectory of an ART group, with its own prompt and reward."""
    group = record.fields
    trajectories = _objects_in(listed := unpacked(group.get("trajectories")))
    if listed and not any("messages_and_choices" in each for each in trajectories):
        yield record
        return
    for each in trajectories:
        scores = {key: each[key] for key in ("reward", "metrics") if key in each}
        yield Record(record.where, group | scores | {"trajectories": [each]})
    for _ in _objects_in(unpacked(group.get("exceptions"))):
        yield Record(record.where, {}, left_out_as=MISSING)


def _art_row(record: Record) -> Iterator[Record]:
    """Add the finish reason to a row of ART's Parquet files, whose `messages` lack it."""
    reasons = lookup(record.fields, "trajectory_json.messages_and_choices.finish_reason")
    given = [each for each in reasons if each] if isinstance(reasons, list) else []
    yield replace(record, fields={"finish_reason": given[-1] if given else None} | record.fields)


def _otlp_export(record: Record) -> Iterator[Record]:
    """Yield the spans in one batch of OpenTelemetry's protocol, as its file exporter writes it."""
    added = {k: e for k, e in record.fields.items() if k != "resourceSpans"}
    resources = _objects_in(record.fields.get("resourceSpans"))
    scopes = [scope for each in resources for scope in _objects_in(each.get("scopeSpans"))]
    for number, span in enumerate((s for e in scopes for s in _objects_in(e.get("spans"))), 1):
        yield from _span(Record(f"{record.where}, span {number}", added | span))


def _span(record: Record) -> Iterator[Record]:
    """Convert a span with OpenTelemetry's GenAI attributes, which may be columns of their own."""
    fields = dict(record.fields)
    if "context" in fields:  # the span's ids, which are no context of the prompt
        fields["span_context"] = fields.pop("context")
    holder = fields
    if OUTPUT not in fields:
        holder = fields["attributes"] = _attributes(fields)
    if not holder.get(OUTPUT):
        yield Record(record.where, {}, left_out_as=NO_MODEL)
        return
    system, turns = unpacked(holder.get(SYSTEM)), unpacked(holder.get(INPUT))
    if system and isinstance(turns, list):
        holder[INPUT] = [{"role": "system", "parts": system}, *turns]
    yield replace(record, fields=fields)


def _attributes(span: Row) -> Row:
    found = unpacked(span.get("attributes"))
    if isinstance(found, dict):
        return dict(found)
    return {str(each.get("key")): _any_value(each.get("value")) for each in _objects_in(found)}


def _any_value(value: Any) -> Any:
    """Convert a value of OpenTelemetry's protocol, such as `{"intValue": "7"}`, to plain JSON."""
    if not (isinstance(value, dict) and value):
        return value or None
    kind, inner = next(iter(value.items()))
    items = inner.get("values") if isinstance(inner, dict) else None
    if kind == "arrayValue":
        return [_any_value(each) for each in _objects_in(items)]
    if kind == "kvlistValue":
        return _attributes({"attributes": items})
    return int(inner) if kind == "intValue" and str(inner).isdecimal() else inner


def _step_of_a_trace(record: Record) -> Iterator[Record]:
    """Leave out a LangSmith run or a Langfuse observation whose output is a program's."""
    kind = record.fields.get("run_type") or record.fields.get("type")
    is_a_program = str(kind).lower() in PROGRAMS
    yield Record(record.where, {}, left_out_as=NO_MODEL) if is_a_program else record


def _response_object(record: Record) -> Iterator[Record]:
    """Drop the `text`, `prompt` and `conversation` of a Responses API reply, if only settings."""
    is_setting = {
        key: not isinstance(unpacked(each), str | list) or not each
        for key, each in record.fields.items()
        if key in ("text", "prompt", "conversation")
    }
    yield replace(record, fields={k: e for k, e in record.fields.items() if not is_setting.get(k)})
