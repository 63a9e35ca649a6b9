"""From a path that a user gives to one factorization's folder."""

from pathlib import Path

from unbraid.errors import UserError

PREFERRED = "warm_start"


def find_model(path: Path, variant: str | None, seed: int | None) -> Path:
    """`path` is that folder itself, or an experiment's."""
    if (path / "unbraid.json").is_file() and variant is None and seed is None:
        return path
    trained = [file.parent for file in path.glob("models/*/*/unbraid.json")]
    variants = sorted({folder.parent.name for folder in trained})
    if not variants and (path / "axes.parquet").is_file():
        raise UserError(
            f"{path} holds axes, but no trained model. Steer by rejection, with --exact or "
            "unbraid.load_exact, or train one: unbraid run --variant product."
        )
    if not variants:
        raise UserError(
            f"{path} holds no trained model. Give a finished experiment's folder, or one of its "
            "models/VARIANT/SEED folders without a variant or a seed."
        )
    variant = variant or (variants[0] if len(variants) == 1 else PREFERRED)
    if variant not in variants:
        raise UserError(f"{path} has the variants {', '.join(variants)}. Name one as the variant.")
    seeds = sorted(int(folder.name) for folder in trained if folder.parent.name == variant)
    if seed is not None and seed not in seeds:
        raise UserError(f"{variant} has no seed {seed} in {path}. Choose from {seeds}.")
    return path / "models" / variant / str(seeds[0] if seed is None else seed)
