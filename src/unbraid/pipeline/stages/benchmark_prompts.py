"""Draw the benchmark's prompts and split them. No trace and no strategy leaves this stage."""

from pathlib import Path

from unbraid.reading.splits import split_prompts
from unbraid.research.benchmark.family import Size
from unbraid.research.benchmark.traces import draw_prompts
from unbraid.settings.schema import Prompts
from unbraid.storage.tables import write_table


def run(out: Path, *, sizes: dict[str, Size], most: int, splits: Prompts, seed: int) -> None:
    groups = {name: draw_prompts(name, size, most, seed) for name, size in sizes.items()}
    settings = {"sizes": sizes, "most": most, "splits": splits, "seed": seed}
    write_table(out, "prompts", split_prompts(groups, splits, seed), settings)
