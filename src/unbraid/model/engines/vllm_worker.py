"""The program that runs in vLLM's own environment, where unbraid is not installed.

Every line of its input is a JSON object: first the engine's options, and then batches of requests.
It answers each line on the file descriptor that its argument names.
"""

import json
import os
import sys
from typing import Any


def main() -> None:
    from vllm import LLM

    with os.fdopen(int(sys.argv[1]), "w", buffering=1) as answers:
        os.set_inheritable(answers.fileno(), False)
        # A model's generation config would bring its own temperature, top-k and penalties.
        engine = LLM(**json.loads(sys.stdin.readline()), generation_config="vllm")
        print("null", file=answers)
        for line in sys.stdin:
            print(json.dumps(respond(engine, **json.loads(line))), file=answers)


def respond(
    engine: Any,
    prompts: list[list[int]],
    seeds: list[int],
    temperatures: list[float],
    extra_args: list[dict[str, Any] | None],
    embeddings: str | None,
    adapter: tuple[int, str] | None,
    **sampling: Any,
) -> list[tuple[list[int], list[float]]]:
    from safetensors.torch import load_file
    from vllm import SamplingParams
    from vllm.lora.request import LoRARequest

    needed = max(map(len, prompts)) + sampling["max_tokens"]
    if needed > (fits := engine.llm_engine.model_config.max_model_len):
        raise ValueError(f"{needed} tokens are needed, and its memory has room for {fits}")
    sampling |= {"detokenize": bool(sampling["stop"]), "skip_special_tokens": False}
    inputs: list[dict[str, Any]] = [{"prompt_token_ids": ids} for ids in prompts]
    if embeddings:
        rows = load_file(embeddings)["embeddings"].to(engine.llm_engine.model_config.dtype)
        inputs = [{"prompt_embeds": part.clone()} for part in rows.split(list(map(len, prompts)))]
    parameters = [
        SamplingParams(seed=seed, temperature=heat, extra_args=extra, ignore_eos=True, **sampling)
        for seed, heat, extra in zip(seeds, temperatures, extra_args, strict=True)
    ]
    # vLLM caches an adapter under its name.
    lora = adapter and LoRARequest(f"generator-{adapter[0]}", *adapter)
    drawn = []
    for result in engine.generate(inputs, parameters, lora_request=lora, use_tqdm=False):
        ids, steps = list(result.outputs[0].token_ids), result.outputs[0].logprobs or []
        drawn.append((ids, [step[token].logprob for token, step in zip(ids, steps, strict=False)]))
    return drawn


if __name__ == "__main__":  # vLLM's workers import this file again
    main()
