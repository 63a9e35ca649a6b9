"""A program written against 0.5.0, which uses the calls that came with it. Only add to it."""

import warnings

import unbraid

PROMPTS = ["solve:8x+40=88", "solve:2x+12=18", "solve:7x+14=42"]
RESPONSES = ["8x=48;x=6;ans:6", "x+6=9;x=3;ans:3", "7x=28;x=4;ans:4"]
SHORT = {"max_new_tokens": 48, "seed": 0}  # even a greedy call draws the axes that it leaves open


def texts_of_models(folder):
    guided, product, mixture = _models(folder)
    asked = [{"subtracts": "yes"}, {"way": "one"}, {"way": "two"}]
    with warnings.catch_warnings(action="ignore"):
        drawn = guided.generate(PROMPTS, strategy=asked, details=True, **SHORT)
        return {
            "axes": [guided.axes, product.axes],
            "guided": [[each.text, each.strategy] for each in drawn],
            "weak": guided.generate(PROMPTS, strategy=asked, strength=0, **SHORT),
            "explore": guided.explore(PROMPTS[0], 3, **SHORT),
            "product": product.generate(PROMPTS, strategy=asked, greedy=True, **SHORT),
            "best": product.generate(PROMPTS, strategy="best", greedy=True, **SHORT),
            "mixture": mixture.generate(PROMPTS, strategy=[0, 1, 2], greedy=True, **SHORT),
            "drawn": mixture.generate(PROMPTS, **SHORT),
        }


def probabilities_of_models(folder):
    guided, product, mixture = _models(folder)
    tensors = {
        "guided route": guided.route(PROMPTS, axis="way").probs,
        "guided infer": guided.infer(PROMPTS, RESPONSES, axis="subtracts").probs,
        "product route": product.route(PROMPTS).probs,
        "product infer": product.infer(PROMPTS, RESPONSES, axis="way").probs,
        "mixture route": mixture.route(PROMPTS).mean,
        "mixture infer": mixture.infer(PROMPTS, RESPONSES).mean,
    }
    return {call: each.flatten().tolist() for call, each in tensors.items()}


def _models(folder):
    return [
        unbraid.load(folder / "guided"),
        *(unbraid.load(folder / "trained", variant=each) for each in ("product", "mixture")),
    ]


def results_of_searches(folder):
    compared, scored = (unbraid.load_axes(folder / name) for name in ("compared", "scored"))
    return {
        "names": compared.axes["axis_name", "value_name"].to_dict(as_series=False),
        "findings": compared.comparison.findings,
        "shares": compared.comparison.shares["share"].to_list(),
        "payoff": scored.payoff["metric", "value"].to_dict(as_series=False),
    }
