"""The columns of every stored table."""

import pyarrow as pa

_TEXT, _INTEGER, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_IDS, _VECTOR = pa.list_(pa.int32()), pa.list_(pa.float32())
_JOB = {"variant": _TEXT, "seed": _INTEGER}
_PROMPT = {"prompt_id": _TEXT, "group": _TEXT, "prompt": _TEXT}
_RESPONSE = {"response": _TEXT, "response_ids": _IDS, "finished": _FLAG}
_ESTIMATE = {"metric": _TEXT, "value": _NUMBER, "low": _NUMBER, "high": _NUMBER, "n": _INTEGER}
_LATENT = {"z": _VECTOR, "code": _INTEGER}
_GENERATION = _JOB | {"kind": _TEXT, "draw": _INTEGER} | _PROMPT | _RESPONSE | _LATENT
_SPANS = pa.list_(pa.struct({"role": _TEXT, "kind": _TEXT, "start": _INTEGER, "end": _INTEGER}))
_AXIS_SPANS = pa.list_(
    pa.struct({"axis": pa.int16(), "value": pa.int16(), "start": pa.int32(), "end": pa.int32()})
)
_VERDICT = {"score": _NUMBER, "is_right": _FLAG}
_VERDICT |= dict.fromkeys(["answer", "failure", "problem"], _TEXT)
_SERIES = dict.fromkeys(["group", "by", "within"], _TEXT)
SCHEMAS = {
    "prompts": _PROMPT | {"split": _TEXT, "messages": _TEXT, "columns": _TEXT},
    "responses": {"sample_id": _TEXT, "split": _TEXT}
    | _PROMPT
    | dict.fromkeys(["messages", "response", "columns"], _TEXT)
    # `place` is among the `row_size` responses of the user's row.
    | {"spans": _SPANS, "finished": _FLAG, "place": _INTEGER, "row_size": _INTEGER},
    # In the order of the responses, with an entry for each axis of the response's group.
    "axis_values": {"sample_id": _TEXT, "values": pa.list_(pa.int16()), "probabilities": _VECTOR}
    | {"rates": _VECTOR, "spans": _AXIS_SPANS},
    "axes": {
        "group": _TEXT,
        "axis": _INTEGER,
        "axis_name": _TEXT,
        "value": _INTEGER,
        "value_name": _TEXT,
    }
    | {
        "share": _NUMBER,
        "markers": pa.list_(_TEXT),
        "mean_words": _NUMBER,
        "explained_by": _TEXT,
        "source": _TEXT,
    }
    | dict.fromkeys(["prompts_with_several", "stability", "strength", "consequence"], _NUMBER)
    | dict.fromkeys(["decided_at", "opening_accuracy", "length_accuracy"], _NUMBER)
    | {"is_absence": _FLAG, "unit": _TEXT, "parent": _INTEGER}
    | {"written_name": _TEXT, "name_score": _NUMBER}
    # A share is of the `responses` that have a value on the axis, and not those `without_value`.
    | {"responses": _INTEGER, "without_value": _INTEGER}
    | {"regex": _TEXT, "typical": _TEXT}
    # For a taught axis: an estimate, and the two ends of its interval.
    | {
        name + end: _NUMBER
        for name in ("precision", "recall", "corrected_share")
        for end in ("", "_low", "_high")
    },
    # `step_rate` follows these if an axis is a kind of step, and then a user's own columns.
    "axis_assignments": {
        "prompt": _TEXT,
        "response": _TEXT,
        "axis": _INTEGER,
        "value": _INTEGER,
        "probability": _NUMBER,
    }
    | dict.fromkeys(["axis_name", "value_name", "group", "split", "prompt_id", "sample_id"], _TEXT),
    # Characters of `response`. A user's own columns follow these.
    "spans": dict.fromkeys(["axis", "value", "start", "end"], _INTEGER)
    | dict.fromkeys(["group", "prompt_id", "sample_id"], _TEXT),
    # `start` and `end` are characters of `response`. A user's own columns follow these.
    "unusual": {"rank": _INTEGER, "unusual_group": _INTEGER, "kind": _TEXT}
    | {"prompt": _TEXT, "response": _TEXT, "start": _INTEGER, "end": _INTEGER}
    | dict.fromkeys(["group", "prompt_id", "sample_id"], _TEXT),
    "by_response": dict.fromkeys(["prompt", "response", "group", "split"], _TEXT)
    | dict.fromkeys(["prompt_id", "sample_id"], _TEXT),
    "axis_metrics": dict.fromkeys(["group", "truth", "method"], _TEXT)
    | {"axis": _INTEGER, "explained_by": _TEXT}
    | _ESTIMATE,
    "samples": {"sample_id": _TEXT, "split": _TEXT}
    | _PROMPT
    | {"prompt_ids": _IDS}
    | _RESPONSE
    | {"sampler_scores": pa.list_(_VECTOR)},
    "reference": {
        "sample_id": _TEXT,
        "surprisal": _VECTOR,
        "entropy": _VECTOR,
        "surprisal_variance": _VECTOR,
        "scale": _NUMBER,
    },
    "labels": {"sample_id": _TEXT, "label": pa.list_(_TEXT)},
    "feature_index": {"sample_ids": pa.list_(_TEXT), "prompt_id": _TEXT, "group": _TEXT},
    "assignments": {"sample_id": _TEXT, "group": _TEXT, "code": _INTEGER},
    "clusters": {
        "seed": _INTEGER,
        "group": _TEXT,
        "topic": _INTEGER,
        "view": _TEXT,
        "codes": _INTEGER,
    }
    | dict.fromkeys(["information", "stability", "null_stability"], _NUMBER)
    | dict.fromkeys(["conditional_entropy", "null_conditional_entropy"], _NUMBER)
    | dict.fromkeys(["stability_error", "null_stability_error"], _NUMBER)
    | {"chosen": _FLAG},
    "history": _JOB
    | {"step": _INTEGER}
    | dict.fromkeys(
        ["reconstruction", "base_reconstruction", "kl", "beta", "effective_beta"], _NUMBER
    ),
    "generations": _GENERATION,
    "snapshot_generations": _GENERATION | {"step": _INTEGER},
    "inferences": _JOB
    | {"sample_id": _TEXT}
    | _LATENT
    | dict.fromkeys(["kl", "log_generator", "log_marginal", "log_base"], _NUMBER)
    | {"router": _VECTOR, "kl_so_far": _VECTOR},
    "snapshot_inferences": _JOB | {"step": _INTEGER, "sample_id": _TEXT, "z": _VECTOR},
    # `axis` is a place among the model's own. `values` are the readers', on each of those.
    "steered": _JOB
    | dict.fromkeys(["method", "setting", "split"], _TEXT)
    | _PROMPT
    | _RESPONSE
    | dict.fromkeys(["axis", "axis_value", "code", "draw", "draws"], _INTEGER)
    | {"values": pa.list_(pa.int16()), "is_plausible": _FLAG, "effective_draws": _NUMBER},
    "steering": _JOB
    | dict.fromkeys(["method", "setting", "group", "judge"], _TEXT)
    | {"axis": _INTEGER}
    | _ESTIMATE
    | {"axis_value": _INTEGER},  # for a metric of one value
    # A row for each held-out sample, with each of a guided model's leading axes and strengths.
    "fidelity": _JOB
    | dict.fromkeys(["method", "setting", "group", "prompt_id"], _TEXT)
    | {"axis": _INTEGER, "marginal_kl": _NUMBER},
    # In the order of the responses judged. `others` are those of any further score columns.
    "verdicts": _VERDICT | {"others": pa.list_(pa.struct(_VERDICT))},
    "payoff": _JOB
    | dict.fromkeys(["method", "group", "prompts"], _TEXT)
    | dict.fromkeys(["axis", "axis_value", "k"], _INTEGER)
    | _ESTIMATE
    | {"score": _TEXT, "reason": _TEXT, "compared_on": _TEXT},
    "payoff_by_prompt": _PROMPT
    | dict.fromkeys(["axis", "axis_value", "right", "responses"], _INTEGER)
    | dict.fromkeys(["others_right", "other_responses"], _INTEGER)
    | {"score": _TEXT, "mean_with": _NUMBER, "mean_without": _NUMBER},
    # A comparison of levels. `level` has the type of the user's column.
    "comparison": _SERIES
    | {"axis": _INTEGER, "value": _INTEGER, "level": _TEXT}
    | dict.fromkeys(["share", "low", "high"], _NUMBER)
    | {"prompts": _INTEGER, "responses": _INTEGER, "axis_name": _TEXT, "value_name": _TEXT},
    "changes": {"finding": _INTEGER, "sentence": _TEXT}
    | _SERIES
    | {"axis": _INTEGER, "value": _INTEGER}
    | dict.fromkeys(["name", "kind", "before", "after", "at"], _TEXT)
    | dict.fromkeys(["mean_before", "mean_after", "change", "low", "high", "p_value"], _NUMBER)
    | dict.fromkeys(["is_clear", "is_paired", "explained_by_length", "is_dying_out"], _FLAG)
    | {"prompts": _INTEGER, "goes_with": _INTEGER, "paid_by": _TEXT}
    | {"among_similar_prompts": _NUMBER, "smallest_clear": _NUMBER, "withheld": _TEXT},
    "trends": _SERIES
    | {"axis": _INTEGER, "axis_value": _INTEGER, "score": _TEXT, "first": _TEXT, "last": _TEXT}
    | _ESTIMATE,
    "score_split": _SERIES
    | dict.fromkeys(["score", "before", "after"], _TEXT)
    | _ESTIMATE
    | {"withheld": _TEXT},
    "probes": {"group": _TEXT, "axis": _TEXT, "place": _INTEGER} | _ESTIMATE,
    "metrics": _JOB | {"group": _TEXT} | _ESTIMATE,
    "dynamics": _JOB | {"step": _INTEGER, "group": _TEXT} | _ESTIMATE,
}
