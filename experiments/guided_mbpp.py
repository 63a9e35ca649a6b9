"""Two further trials of a run of examples/mbpp.yaml, on its test prompts. The syntax tree judges.

python experiments/guided_mbpp.py RUN pairs OUT.csv      # two axes at once
python experiments/guided_mbpp.py RUN ADAPTER OUT.csv    # one exported for raises=yes
"""

import json
import runpy
import sys
from pathlib import Path

import polars as pl
from peft import PeftModel

import unbraid
from unbraid.model.backbone.loading import load_base
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.samples import cap_of, framing_of, prompts_by_group

constructs = runpy.run_path(str(Path(__file__).parents[1] / "examples/mbpp.py"))["constructs"]
LABEL_OF = {"iterates": "iteration", "branches": "if", "raises": "raise"}
PAIRS = [
    {"iterates": "yes", "branches": "yes"},
    {"iterates": "no", "branches": "no"},
    {"iterates": "yes", "raises": "yes"},
]
Trials = list[tuple[dict[str, str], str, int]]  # what was asked for, the response, and its draws


def two_at_once(run: Path) -> Trials:
    tested = pl.read_parquet(run / "prompts.parquet").filter(split="test")
    prompts = [json.loads(chat) for chat in tested["messages"] for _ in PAIRS]
    asked, cap = PAIRS * len(tested), cap_of(run / "samples.parquet")
    model = unbraid.load(run, batch_size=256, precision="bfloat16")
    drawn = model.generate(prompts, strategy=asked, max_new_tokens=cap, seed=0, details=True)
    return [(pair, each.text, each.draws) for pair, each in zip(asked, drawn, strict=True)]


def of_an_adapter(run: Path, adapter: str) -> Trials:
    samples, (base, tokenizer) = run / "samples.parquet", load_base(run / "base")
    (prompts,) = prompts_by_group(samples, "test").values()
    requests = [Request(row["prompt_ids"], seed) for seed, row in enumerate(prompts)]
    merged = PeftModel.from_pretrained(base, adapter).merge_and_unload()
    responder = Responder(tokenizer, 256, stop=framing_of(samples)["stop"])
    rows = responder.respond(merged, requests, cap_of(samples))
    return [({"raises": "yes"}, row["response"], 1) for row in rows]


def main(run: str, what: str, out: str) -> None:
    rows = []
    for asked, text, draws in (
        two_at_once(Path(run)) if what == "pairs" else of_an_adapter(Path(run), what)
    ):
        found = constructs("", text)
        came = all((LABEL_OF[axis] in found) == (value == "yes") for axis, value in asked.items())
        name = ",".join(f"{axis}={value}" for axis, value in asked.items())
        rows.append(
            {
                "asked": name,
                "validity": bool(found),
                "came": came if found else None,
                "draws": draws,
            }
        )
    table = pl.DataFrame(rows).group_by("asked", maintain_order=True)
    figures = table.agg(pl.mean("validity", "draws"), control_of_valid=pl.mean("came"), n=pl.len())
    figures.write_csv(out, float_precision=3)


if __name__ == "__main__":
    main(*sys.argv[1:])
