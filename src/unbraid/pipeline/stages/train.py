"""Train one variant with one seed."""

from functools import partial
from pathlib import Path

from unbraid.model.backbone.loading import Loading
from unbraid.model.folders.base_folders import check_sampled_from
from unbraid.model.training.data import TrainingData
from unbraid.model.training.data_parallel import run_on_every_rank
from unbraid.model.training.loop import Session
from unbraid.settings.schema import Compute, Tracking, Training


def run(
    samples: Path,
    reference: Path,
    assignments: Path | None,
    base: Path,
    out: Path,
    history: Path,
    snapshots: Path,
    scratch: Path,
    *,
    variant: str,
    seed: int,
    training: Training,
    use_groups: bool,
    compute: Compute,
    tracking: Tracking,
    curves_folder: str,
) -> None:
    check_sampled_from(base, samples)
    data = TrainingData(samples, reference, assignments, use_groups)
    session = Session(
        data, base, scratch, variant, seed, training, compute, tracking, Path(curves_folder)
    )
    on_cpu = Loading.of(compute).device.type == "cpu"
    run_on_every_rank(partial(session.run, out, history, snapshots), compute["processes"], on_cpu)
