"""The runs that SWE-agent, ART and tracing tools log, as ordinary records."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from unbraid.reading.columns import folded, lookup, unpacked
from unbraid.reading.fields import HEADINGS
from unbraid.reading.formats import Record
from unbraid.reading.messages import is_the_models, turns_in
from unbraid.reading.response_cells import RESPONSE_COLUMNS
from unbraid.storage.tables import Row

MISSING, NO_MODEL = "missing responses", "steps of a trace in which no model answers"
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
SYSTEM = "gen_ai.system_instructions"
SPAN_IDS = ("spanId", "span_id", "traceId", "trace_id", "parent_id")
# LangSmith's `run_type` and Langfuse's `type`, for the steps whose output is a program's.
PROGRAMS = ("tool", "retriever", "embedding", "prompt", "parser", "event", "guardrail", "evaluator")


def converter_for(first: Row) -> Callable[[Record], Iterator[Record]] | None:
    """What turns the rows of a file into ordinary records, if its first row shows a need."""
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


def objects_in(value: Any) -> list[Row]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _swe_agent(record: Record) -> Iterator[Record]:
    """The steps are the response. Only the history has the task, after any demonstration."""
    fields = record.fields | {
        e: unpacked(record.fields[e]) for e in {"info"} & record.fields.keys()
    }
    turns = [e for e in turns_in(unpacked(fields.get("history"))) or [] if not e.get("is_demo")]
    start = next((n for n, each in enumerate(turns) if is_the_models(each)), len(turns))
    yield replace(record, fields=fields | {"prompt": turns[:start]} if start else fields)


def _art_group(record: Record) -> Iterator[Record]:
    """A record for each trajectory of a group, since each has its own prompt and reward."""
    group = record.fields
    trajectories = objects_in(listed := unpacked(group.get("trajectories")))
    if listed and not any("messages_and_choices" in each for each in trajectories):
        yield record
        return
    for each in trajectories:
        scores = {key: each[key] for key in ("reward", "metrics") if key in each}
        yield Record(record.where, group | scores | {"trajectories": [each]})
    for _ in objects_in(unpacked(group.get("exceptions"))):
        yield Record(record.where, {}, left_out_as=MISSING)


def _art_row(record: Record) -> Iterator[Record]:
    """A row of ART's Parquet files. Its `messages` lack the reason why the model stopped."""
    reasons = lookup(record.fields, "trajectory_json.messages_and_choices.finish_reason")
    given = [each for each in reasons if each] if isinstance(reasons, list) else []
    yield replace(record, fields={"finish_reason": given[-1] if given else None} | record.fields)


def _otlp_export(record: Record) -> Iterator[Record]:
    """The spans in one batch of OpenTelemetry's protocol, as its file exporter writes them."""
    added = {k: e for k, e in record.fields.items() if k != "resourceSpans"}
    resources = objects_in(record.fields.get("resourceSpans"))
    scopes = [scope for each in resources for scope in objects_in(each.get("scopeSpans"))]
    for number, span in enumerate((s for e in scopes for s in objects_in(e.get("spans"))), 1):
        yield from _span(Record(f"{record.where}, span {number}", added | span))


def _span(record: Record) -> Iterator[Record]:
    """A span with OpenTelemetry's GenAI attributes, which may be columns of their own."""
    fields = dict(record.fields)
    if "context" in fields:  # it holds the span's ids, and is no context of the prompt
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
    return {str(each.get("key")): _any_value(each.get("value")) for each in objects_in(found)}


def _any_value(value: Any) -> Any:
    """A value of OpenTelemetry's protocol, such as `{"intValue": "7"}`, as plain JSON."""
    if not (isinstance(value, dict) and value):
        return value or None
    kind, inner = next(iter(value.items()))
    items = inner.get("values") if isinstance(inner, dict) else None
    if kind == "arrayValue":
        return [_any_value(each) for each in objects_in(items)]
    if kind == "kvlistValue":
        return _attributes({"attributes": items})
    return int(inner) if kind == "intValue" and str(inner).isdecimal() else inner


def _step_of_a_trace(record: Record) -> Iterator[Record]:
    """A run of LangSmith's, or an observation of Langfuse's."""
    kind = record.fields.get("run_type") or record.fields.get("type")
    yield (
        Record(record.where, {}, left_out_as=NO_MODEL) if str(kind).lower() in PROGRAMS else record
    )


def _response_object(record: Record) -> Iterator[Record]:
    """A reply of the Responses API as a row. Its `text` and `prompt` are settings."""
    is_setting = {
        key: not isinstance(unpacked(each), str | list) or not each
        for key, each in record.fields.items()
        if key in ("text", "prompt", "conversation")
    }
    yield replace(record, fields={k: e for k, e in record.fields.items() if not is_setting.get(k)})
