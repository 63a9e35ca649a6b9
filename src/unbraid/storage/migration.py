"""Reads what earlier formats stored. No other module knows about an earlier format.

Files are not rewritten: each is brought up to date as it is read. The columns and readers' fields
that format 2 lacks have defaults, and so need no step here.
"""

import json
import logging
from base64 import urlsafe_b64decode
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)
# Settings that are constants now, with their values.
FIXED_SETTINGS = {
    "assign": {
        "fewest_prompts": 10,
        "least_information": 0.15,
        "least_lead_over_null": 0.3,
        "most_entropy_of_null": 0.6,
        "most_prompts_halved": 1000,
        "main_directions": 8,
        "information_per_view": 0.1,
        "information_per_code": 0.025,
        "held_out_share": 0.15,
        "least_stability_of_a_finer_split": 0.45,
        "most_codes_in_free_text": 6,
        "stability_tolerance": 0.12,
        "least_jaccard": 0.7,
        "topic_neighbours": 25,
        "fewest_prompts_in_a_topic": 50,
        "least_cosine_to_join": 0.7,
    },
    "discover": {
        "fewest_prompts": 12,
        "most_candidates": 24,
        "least_multiple_of_null": 2.5,
        "halvings": 2,
        "most_overlap": 0.1,
        "most_dependence": 0.25,
        "explained_above": 0.85,
        "longest_wording": 6,
        "least_consequence": 2,
        "least_cosine_of_paraphrases": 0.35,
    },
}
_OF_TWO_SEARCHES = {
    "most_parts": 24,
    "least_share_of_a_part": 0.01,
    "least_strength": 0.4,
    "least_stability": 0.6,
}
# Up to format 2, these settings of `server` were under `written_names`.
_OF_ANY_SERVER = ("most_tokens", "temperature", "timeout", "retries", "at_once")
_COLUMNS = {
    "clusters": {
        "kind": "topic",
        "value": "information",
        "doubt": "conditional_entropy",
        "null_doubt": "null_conditional_entropy",
    }
}
_NO_FRAMING: dict[str, Any] = {"prefill": None, "stop": [], "template": None}
# How text was cut into words before axes recorded their pattern.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_FIRST_WORD_PATTERN = rf"[{_UNSPACED}]|\d+(?:\.\d+)?|[\w--{_UNSPACED}]+|\n+|\S"


def migrate_config(config: MutableMapping[Any, Any], warns: bool = True) -> None:
    """Update a config in place. A config has no version, so its keys show how old it is."""
    config.pop("upgrade_to", None)
    if isinstance(config.get("discover"), dict):
        config["discover"].pop("embedding_model", None)
        _to_one_search(config["discover"], warns)
    for name, fixed in FIXED_SETTINGS.items():
        section = config.get(name)
        for key in sorted(fixed.keys() & section.keys()) if isinstance(section, dict) else ():
            if str(config[name].pop(key)).removesuffix(".0") != str(fixed[key]) and warns:
                logger.warning("%s.%s is no longer a setting. It is %s.", name, key, fixed[key])
    names = config.get("written_names")
    for key in [e for e in _OF_ANY_SERVER if e in names] if isinstance(names, dict) else ():
        config.setdefault("server", {}).setdefault(key, config["written_names"].pop(key))
    if isinstance(config.get("codes"), dict):
        for group, words in config.pop("codes").items():
            if words:
                config.setdefault("axes", {}).setdefault(group, {})["code"] = words


def _to_one_search(discover: dict[str, Any], warns: bool) -> None:
    """Drop the limits of the two separate searches that releases up to 0.5 had."""
    if "least_strength" in discover:  # a config that was written out whole, with those defaults
        for key, (then, now) in {"most_axes": (6, 24), "least_share": (0.05, 0.01)}.items():
            if discover.get(key) in (then, str(then)):
                discover[key] = now
    for key, default in _OF_TWO_SEARCHES.items():
        if discover.pop(key, default) not in (default, str(default)) and warns:
            logger.warning(
                "discover.%s is no longer a setting. See most_axes and least_share.", key
            )


def current_column_names(stamp: Mapping[str, Any]) -> Mapping[str, str]:
    """Map each outdated column name in the table with this stamp to today's name."""
    return _COLUMNS.get(stamp["content"], {}) if stamp["format_version"] == 1 else {}


def current_stamp(stamp: dict[str, Any]) -> dict[str, Any]:
    """Return a table's metadata or a folder's manifest, with defaults for the entries it lacks."""
    if stamp["format_version"] > 1:
        return stamp
    settings = stamp["settings"]
    if stamp["content"] == "factorization":
        settings = {"latent_hidden": 0, "conditioner": "embedding_shift"} | settings
        stamp = _NO_FRAMING | stamp
    elif stamp["content"] == "samples":
        unknown = dict.fromkeys(["model", "precision", "version", "code"])
        sample = _NO_FRAMING | settings.get("sample", {})
        settings = unknown | {"sampler": "transformers"} | settings | {"sample": sample}
    elif stamp["content"] == "responses":
        settings = {"dealt": [], "remarks": []} | settings
    elif stamp["content"] == "verdicts":
        # Those without names counted missing scores as wrong, so no payoff is made from them again.
        settings = {"names": []} | settings
    elif stamp["content"] == "assignments":
        settings = {"merges": {}} | settings
    return stamp | {"settings": settings}


def current_stage(rule: str, record: Path) -> str:
    """Return the stage that makes today the output that a file in `.snakemake/metadata` records."""
    if rule == "assign":  # which used to make the k-means baseline's first assignment too
        name = "".join(record.parts[record.parts.index("metadata") + 1 :]).replace("@", "")
        return "assign_kmeans" if urlsafe_b64decode(name).endswith(b"kmeans.parquet") else rule
    return rule


def former_mixture_keys(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """If this model is format 1's `mixture`, return its values of the keys that have changed."""
    settings = manifest["settings"]
    if manifest["format_version"] > 1 or settings["latent"] != "gaussian_mixture":
        return {}
    keys = ["latent", "lora_rank", "lora_alpha", "learning_rate", "latent_learning_rate"]
    return {key: settings[key] for key in keys}


def current_weight_name(name: str) -> str:
    """Return today's name of a tensor in latent.safetensors."""
    return "mlp" + name.removeprefix("bend") if name.startswith("bend") else name


def current_axes(found: dict[str, Any], file: Path) -> dict[str, Any]:
    """Update the contents of axes/found.json. Format 1 kept the readers in a file beside it."""
    for group in found["groups"].values():
        for axis in (*group["axes"], *group["rejected"]):
            axis.pop("within", None)  # up to format 2, the axis outside which it did not vary
            # Up to format 2, the page was drawn from copies of a few responses, and a histogram.
            for name in ("contrasts", "histogram", "histogram_span"):
                axis.pop(name, None)
            if found.get("format_version", 1) < 3:
                axis["is_approximate"] = axis["source"] in ("text", "model", "contrast")
    if "format_version" in found:
        return found
    readers = json.loads(file.with_name("readers.json").read_bytes())
    for name, group in found["groups"].items():
        stored = readers.get(name, {"vocabulary": [], "axes": []})
        words = {"type": "words", "pattern": stored.get("pattern", _FIRST_WORD_PATTERN)}
        group["vocabulary"] = {"evidence": [words], "names": stored["vocabulary"]}
        for number, (axis, reader) in enumerate(zip(group["axes"], stored["axes"], strict=True)):
            kind = "model" if "head" in reader else "splits"
            axis |= {"number": number, "reader": {"type": kind} | reader}
            axis["phrases"] = _anchors_as_phrases(reader, len(axis["values"]))
        for axis in (*group["axes"], *group["rejected"]):
            axis["name"] = axis.pop("axis_name")
            unmarked = sum(not value.get("markers") for value in axis["values"])
            for value in axis["values"]:
                value["name"] = value.pop("value_name")
                value["is_absence"] = unmarked == 1 and not value.get("markers")
    return found | {"content": "axes", "format_version": 1, "remarks": found.get("reading", [])}


def _anchors_as_phrases(reader: dict[str, Any], values: int) -> list[list[list[int]]]:
    """Return the n-grams that speak for each value. A stored n-gram has 20 bits a word."""
    phrases: list[list[list[int]]] = [[] for _ in range(values)]
    for (keys, weights, *_), value in zip(
        reader.get("splits", []), reader.get("value_of", []), strict=False
    ):
        for key in (key for key, weight in zip(keys, weights, strict=True) if weight > 0):
            phrases[value].append([word for n in (40, 20, 0) if (word := (key >> n) % 2**20)])
    return phrases
