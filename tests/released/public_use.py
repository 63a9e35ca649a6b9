"""A program written against 0.2.0, which uses every public call and flag. Only add to it."""

import warnings

import unbraid

PROMPTS = ["grid:1,2>3,4", "grid:0,1>3,3", "grid:2,0>4,3"]
RESPONSES = ["2,2;3,2;3,3;3,4;ans:4", "0,2;0,3;1,3;2,3;3,3;ans:5", "3,0;3,1;4,1;4,2;4,3;ans:5"]
CHAT = [{"role": "user", "content": PROMPTS[0]}]
# The columns of clusters.parquet that have other names now.
RENAMED = {"kind": "topic", "value": "information", "doubt": "conditional_entropy"}
RENAMED["null_doubt"] = "null_conditional_entropy"
MODELS = {
    "categorical": ("results/pinned", {}, "grid", 1),
    "gaussian": ("results/pinned", {"variant": "global_token", "seed": 0}, "grid", [1, 0, -1, 2]),
    "a model's folder": ("results/pinned/models/kmeans/0", {"device": "cpu"}, "grid", 0),
    "own": ("own", {"precision": "float32", "vllm": False, "trust_remote_code": False}, None, 2),
}
# Each line's arguments, from the folder of the runs, and something that it prints.
COMMANDS = [
    ("--version", "0."),
    ("config", "max_new_tokens"),
    ("snakefile", "Snakefile"),
    ("unlock", ""),
    ("check prompts.txt --all", "'grid:5,4>7,7'"),
    (
        "generate results/pinned --prompt grid:1,2>3,4 --strategy 1 --group grid --greedy "
        "--variant warm_start --max-new-tokens 30 --seed 0 --trust-remote-code",
        ";ans:4",
    ),
    (
        "run --out new --model results/pinned/base --prompts prompts.txt --variant token "
        "--labeller mine.py:first_move --set train.steps=2 --trust-remote-code --cores 1 "
        "--configfile overlay.yaml --dry-run",
        "train.token",
    ),
    ("prepare --out own -c 1", "are ready"),
]


def results_of_calls(folder):
    with warnings.catch_warnings(action="ignore"):
        return {
            name: _use(unbraid.load(folder / path, **options), group, z)
            for name, (path, options, group, z) in MODELS.items()
        }


def _use(model, group, z):
    assert isinstance(model, unbraid.Model)
    short = {"max_new_tokens": 32, "group": group}
    beginnings = [each[:8] for each in RESPONSES]
    try:
        refusal = model.generate(PROMPTS, strategy=99)
    except unbraid.UserError as error:
        refusal = str(error)
    return {
        "strategies": model.strategies,
        "names": model.names,
        "route": _numbers(model.route([*PROMPTS, CHAT], group=group)),
        "infer": _numbers(model.infer(PROMPTS, RESPONSES, group=group)),
        "infer beginnings": _numbers(model.infer(PROMPTS, beginnings, finished=False)),
        "greedy": [model.generate(PROMPTS, strategy=k, greedy=True, **short) for k in range(3)],
        "named": [
            model.generate(PROMPTS[0], strategy=name, greedy=True)
            for names in model.names.values()
            for name in filter(None, names)
        ],
        "z": model.generate(PROMPTS, z=z, greedy=True, **short),
        "drawn": model.generate(PROMPTS, seed=3, **short),
        "explore": model.explore(PROMPTS[0], 3, seed=3, **short),
        "refusal": refusal,
    }


def _numbers(distribution):
    if hasattr(distribution, "probs"):
        return distribution.probs.flatten().tolist()
    return [*distribution.mean.flatten().tolist(), *distribution.stddev.flatten().tolist()]
