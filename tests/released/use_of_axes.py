"""A program written against 0.3.0, which uses the calls that came with it. Only add to it."""

import warnings

import unbraid

PROMPTS = ["solve:8x+40=88", "solve:2x+12=18", "solve:7x+14=42"]


def results_of_calls(folder):
    product, codes = unbraid.load(folder / "product"), unbraid.load(folder / "codes")
    exact = unbraid.load_exact(folder / "product")
    with warnings.catch_warnings(action="ignore"):
        asked = {"strategy": {"way": "two"}, "max_new_tokens": 48}
        drawn = exact.generate(PROMPTS, most_draws=64, seed=0, details=True, **asked)
        texts = [each.text for each in drawn]
        return {
            "axes": [product.axes, exact.axes],
            "names": codes.names,
            "exact": [[each.text, each.strategy, each.accepted, each.draws] for each in drawn],
            "product": product.generate(PROMPTS, greedy=True, **asked),
            "best": product.generate(PROMPTS, strategy="best", greedy=True, max_new_tokens=48),
            "named": codes.generate(PROMPTS, strategy="first", greedy=True, max_new_tokens=48),
            "route": product.route(PROMPTS, axis="way").probs.flatten().tolist(),
            "infer": exact.infer(PROMPTS, texts, axis="way").probs.flatten().tolist(),
        }
