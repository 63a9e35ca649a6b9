"""Whether a log says that a response was cut off, and did not end by itself."""

import re
from functools import lru_cache
from typing import Any

from unbraid.reading.columns import folded, unpacked
from unbraid.storage.tables import Row

# Names are compared without their underscores, so that `finishReason` is `finish_reason`.
ENDINGS = ("finishreason", "finishreasons", "stopreason", "donereason", "status", "exitstatus")
FLAGS = ("istruncated", "truncated", "finished")
# Below any other key, a `status` may be anything's.
HAVE_A_STATUS = ("", "response", "body", "output", "outputs", "responsemetadata")
CUT_OFF = {"length", "max_tokens", "max_new_tokens", "max_output_tokens", "model_length"}
CUT_OFF |= {"max_length", "incomplete", "truncated", "abort", "aborted"}
CUT_OFF |= {"model_context_window_exceeded", "max_turns", "max_steps", "too_many_tool_calls"}
# A provider's filter stopped the model.
CUT_OFF |= {"content_filter", "safety", "recitation", "blocklist", "prohibited_content", "spii"}
# SWE-agent stopped the run.
CUT_OFF |= {"exit_cost", "exit_context", "exit_format", "exit_total_execution_time", "exit_api"}
CUT_OFF |= {"exit_command_timeout", "exit_environment_error", "exit_error"}
# As in SWE-agent's `submitted (exit_cost)`, and in an enum's `FinishReason.MAX_TOKENS`.
AROUND_A_REASON = re.compile(r"^submitted \(|\)$|^[a-z]+\.")


def was_cut_off(fields: Row, place: int, row_size: int, inside: str = "", depth: int = 0) -> bool:
    """Whether these fields, or any inside them, say that a response did not end by itself.

    `place` is the response's among the `row_size` of its row, for lists with an entry for each.
    """
    for name, value in fields.items():
        key = _key(name)
        is_telling = key in FLAGS or (
            key in ENDINGS and (key != "status" or inside in HAVE_A_STATUS)
        )
        if is_telling:
            value = unpacked(value)
        elif isinstance(value, str):
            continue
        if isinstance(value, list) and len(value) == row_size:
            value = value[place]
        if is_telling:
            if _says_cut_off(key, value):
                return True
        elif isinstance(value, dict):
            if key == "incompletedetails" and value.get("reason"):
                return True
            if depth < 3 and was_cut_off(value, place, row_size, key, depth + 1):
                return True
    return False


def _says_cut_off(key: str, value: Any) -> bool:
    said = str(value.get("type") if isinstance(value, dict) else value).strip().lower()
    if key in ENDINGS:
        return AROUND_A_REASON.sub("", said) in CUT_OFF
    return said in (
        ("false", "0", "0.0", "no") if key == "finished" else ("true", "1", "1.0", "yes")
    )


@lru_cache(4096)
def _key(name: str) -> str:
    """The name as it is compared. Of `gen_ai.response.finish_reasons`, only the end counts."""
    *outer, key = folded(name).replace("_", "").split(".")
    return "" if key == "status" and outer and outer[-1] not in HAVE_A_STATUS else key
