"""The outputs that Snakemake must be told to make again, since their dates look right."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError, safe_open

from unbraid.library.layout import REPORT, RESPONSES, TABLES
from unbraid.settings.schema import Config
from unbraid.settings.validation import RESOLVED, stored_config
from unbraid.settings.yaml_text import as_yaml

PARTS_OF_A_MODEL = ["unbraid.json", "latent.safetensors", "generator/adapter_model.safetensors"]
PARTS_OF_A_GUIDE = ["unbraid.json", "head.safetensors"]


def damaged_outputs(
    out: Path, jobs: Iterable[tuple[str, int]], guided: Collection[str]
) -> Iterator[Path]:
    """Yield the rules' outputs that were cut short or lost a part after their job ended.

    `guided` names the variants that have a head in place of an adapter.
    """
    patterns = [*(f"{name}.parquet" for name in TABLES), "base", "figures", "*.html", "axes/*"]
    patterns += [
        "assignments/*.*",
        "assignments/*/*",
        "jobs/base/*.*",
        "jobs/base/*/*",
        "verdicts/*",
    ]
    models: dict[Path, list[str]] = {}
    for variant, seed in jobs:
        patterns.append(f"jobs/{variant}/{seed}/*")
        folders = [out / f"models/{variant}/{seed}", out / f"jobs/{variant}/{seed}/factorization"]
        models |= dict.fromkeys(
            folders, PARTS_OF_A_GUIDE if variant in guided else PARTS_OF_A_MODEL
        )
    outputs = {each for pattern in patterns for each in out.glob(pattern) if each.name[0] != "."}
    for output in sorted(outputs | set(filter(Path.is_dir, models))):
        parts = [output / name for name in models.get(output, [])]
        if not all(map(_is_whole, [output, *output.rglob("*"), *parts])):
            yield output


def outputs_made_elsewhere(out: Path, config: Config) -> list[Path]:
    """Return what to make again after a search that ran without Snakemake.

    Snakemake has no record of such a search, and so would not notice that a setting has changed.
    """
    if not (out / RESOLVED).is_file() or (out / "samples.parquet").exists():
        return []
    if stored_config(out)["base"]["model"] or not config["responses"]["file"]:
        return []
    if config["base"]["model"]:
        return [out / RESPONSES]
    return [out / REPORT] * ((out / RESOLVED).read_text(encoding="utf-8") != as_yaml(config))


def _is_whole(file: Path) -> bool:
    try:
        match file.suffix:
            case ".parquet":
                pq.read_metadata(file)
            case ".safetensors":
                safe_open(file, "numpy")
            case ".json" if file.stat().st_size < 2**20:
                json.loads(file.read_bytes())
            case ".html" if file.stem in ("report", "axes"):
                return file.read_bytes().rstrip().endswith(b"</html>")
    except PermissionError:
        return True
    except (OSError, ValueError, pa.ArrowException, SafetensorError):
        return False
    return True
