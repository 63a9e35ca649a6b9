"""Find the one model's folder that a user's path, variant and seed stand for."""

from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.settings.yaml_text import read_settings_file

PREFERRED = ("guided", "warm_start")


def find_model(path: Path, variant: str | None, seed: int | None) -> Path:
    """Choose a model as `unbraid.load` describes. `path` is a model's own folder, or a run's."""
    if (path / "unbraid.json").is_file() and variant is None and seed is None:
        return path
    trained = [file.parent for file in path.glob("models/*/*/unbraid.json")]
    variants = sorted({folder.parent.name for folder in trained})
    if not variants and (path / "axes.parquet").is_file():
        raise UserError(
            f"{path} holds axes, but no trained model. Steer by rejection, with --exact or "
            "unbraid.load_exact, or fit one with `unbraid run`."
        )
    if not variants:
        raise UserError(
            f"{path} holds no trained model. Give a finished experiment's folder, or one of its "
            "models/VARIANT/SEED folders without a variant or a seed."
        )
    # Models that an earlier command trained stay in the folder, but are no longer the default.
    latest = _latest_settings(path)
    asked = [str(item) for item in latest.get("run") or variants]
    if variant is None and set(asked).isdisjoint(variants):
        raise UserError(
            f"{path} was last asked for {', '.join(asked)}, which has not finished training. "
            f"Run it again, or name an earlier variant: {', '.join(variants)}."
        )
    current = [item for item in variants if item in asked]
    if variant is None:
        variant = next((e for e in PREFERRED if e in current), None) if current[1:] else current[0]
    if variant not in variants:
        raise UserError(f"{path} has the variants {', '.join(variants)}. Name one as the variant.")
    seeds = sorted(int(folder.name) for folder in trained if folder.parent.name == variant)
    if seed is not None and seed not in seeds:
        raise UserError(f"{variant} has no seed {seed} in {path}. Choose from {seeds}.")
    wanted = list(map(str, latest.get("seeds") or [0]))
    first = next((item for item in seeds if str(item) in wanted), seeds[0])
    return path / "models" / str(variant) / str(first if seed is None else seed)


def _latest_settings(run: Path) -> dict[Any, Any]:
    """Read the editable config of `unbraid run`, or else what an experiment last resolved."""
    files = filter(Path.is_file, [run / "config.yaml", run / "resolved_config.yaml"])
    return next(map(read_settings_file, files), {})
