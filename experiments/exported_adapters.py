"""Export a guide's adapters, and judge them on the run's test prompts as the guide was judged.

python experiments/exported_adapters.py RUN SEED OUT.csv    # RUN is buried_steering's folder
"""

import sys
import tempfile
from pathlib import Path

from peft import PeftModel

import unbraid
from unbraid.model.backbone.loading import PLAIN, load_base
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.folders.guides import load_model
from unbraid.model.samples import cap_of
from unbraid.model.steering.trials import control_trials, setups
from unbraid.pipeline.stages import evaluate_steering
from unbraid.seeds import stable_seed
from unbraid.settings.yaml_text import read_settings_file
from unbraid.storage.tables import Row, write_table

ASSIGNMENTS = "assignments/axis/guided.parquet"


def responses_of_adapters(run: Path, seed: int, steering: Row, folder: Path) -> list[Row]:
    model = unbraid.load(run, variant="guided", seed=seed, batch_size=256)
    samples, rows = run / "samples.parquet", []
    tables = samples, run / "reference.parquet", run / ASSIGNMENTS, run / "axes/found.json"
    # As the steering stage loads it, the guide offers only its leading axes.
    guide, _ = load_model(run / f"jobs/guided/{seed}/factorization", PLAIN, run / "base")
    for setup in setups(*tables, {}, guide, "test", steering["prompts"], 2048):
        # By default there is an adapter for each value of each leading axis, in that order.
        adapters = iter(model.export(folder / setup.group, group=setup.group))
        for axis, size in enumerate(setup.sizes):
            trials = control_trials(setup.prompts, axis, size, steering["repeats"])
            for value in range(size):
                asked = [trial for trial in trials if trial["axis_value"] == value]
                drawn = respond(run, next(adapters), asked, seed)
                rows += setup.with_plausibility(drawn)
    return [row | {"variant": "guided", "seed": seed, "method": "adapter"} for row in rows]


def respond(run: Path, adapter: Path, trials: list[Row], seed: int) -> list[Row]:
    base, tokenizer = load_base(run / "base")
    merged = PeftModel.from_pretrained(base, adapter).merge_and_unload()
    requests = [
        Request(trial["prompt_ids"], stable_seed(seed, trial["prompt_id"], trial["draw"]))
        for trial in trials
    ]
    drawn = Responder(tokenizer, 256).respond(merged, requests, cap_of(run / "samples.parquet"))
    return [trial | response for trial, response in zip(trials, drawn, strict=True)]


def main(run: Path, seed: int, out: Path) -> None:
    config = read_settings_file(run / "resolved_config.yaml")
    labelling = {"labeller": None} | {k: config["benchmark"][k] for k in ("separators", "buried")}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = responses_of_adapters(run, seed, config["steering"], folder)
        write_table(folder / "steered", "steered", rows, {})
        # The rivals' table has the base model's samples, against which spill is measured.
        steered = [folder / "steered", run / "jobs/base/rivals/steered.parquet"]
        evaluate_steering.run(
            *(run / "samples.parquet", run / ASSIGNMENTS, None, steered, []),
            *(folder / "steering", out),
            labelling=labelling,
            evaluate=config["evaluate"],
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
