"""Drive the guide through the interfaces of vLLM's two runners, in vLLM's own environment.

The runner V2 needs a GPU. So its own loader and context classes are used here, with made-up logits,
and rows that are reordered, preempted and reused as it would do.
"""

import json
from types import SimpleNamespace

import numpy as np
import torch
from vllm import SamplingParams
from vllm.v1.sample.logits_processor import BatchUpdate
from vllm.v1.worker.gpu.sample.logits_processor import interface, loader

PROCESSOR = "unbraid.model.serving.processor:GuideProcessor"
STEPS, PREEMPTED_AT, PROMPT, VOCABULARY = 12, 5, 3, 32
torch.manual_seed(0)
TOKENS = torch.randint(3, VOCABULARY, (3, PROMPT + STEPS))
LOGITS = torch.randn(STEPS, 3, VOCABULARY)
ASKED = [{"strategy": "q=yes", "strength": 0.1}, None, {"strategy": "q=no,z=yes"}]
PARAMS = [SamplingParams(extra_args=each) for each in ASKED]
CONFIG = SimpleNamespace(
    speculative_config=None,
    parallel_config=SimpleNamespace(pipeline_parallel_size=1),
    scheduler_config=SimpleNamespace(max_num_seqs=4),
    model_config=SimpleNamespace(max_model_len=32),
)
(Processor,) = loader._load_v2_logitsprocs([PROCESSOR])


def on_v1():
    processor, outputs = Processor(CONFIG, torch.device("cpu"), False), [[], [], []]
    added = [(n, PARAMS[n], TOKENS[n, :PROMPT].tolist(), outputs[n]) for n in range(3)]
    processor.update_state(BatchUpdate(batch_size=3, removed=[], added=added, moved=[]))
    for step in range(STEPS):
        yield processor.apply(LOGITS[step].clone())
        for own, token in zip(outputs, TOKENS[:, PROMPT + step].tolist(), strict=True):
            own.append(token)


def on_v2():
    states = interface.LogitsProcRequestState(
        device=torch.device("cpu"),
        max_num_reqs=4,
        vocab_size=VOCABULARY,
        all_token_ids=SimpleNamespace(gpu=torch.zeros(4, 32, dtype=torch.int32)),
        prompt_len=SimpleNamespace(np=np.full(4, PROMPT)),
        prefill_len=SimpleNamespace(np=np.zeros(4, int)),
        total_len=None,
    )
    processor, slots = Processor(CONFIG, states), np.array([2, 0, 3])

    def add(request, length):
        assert processor.add_request(int(slots[request]), PARAMS[request]) == bool(ASKED[request])
        states.all_token_ids.gpu[slots[request], :length] = TOKENS[request, :length]
        states.prefill_len.np[slots[request]] = length
        processor.apply_staged_writes()

    def apply(logits, order, length):
        mapping, at = torch.tensor(slots[order]), torch.full((3,), length - 1)
        last = TOKENS[order, length - 1].int()
        context = interface.LogitsContext(
            mapping, mapping, slots[order], 0 * at, last, at, at.numpy() + 1
        )
        return processor.apply(logits[order], context)[order.argsort()]

    for step in range(STEPS):
        if step in (0, PREEMPTED_AT):
            slots = np.roll(slots, 1)
            for request in range(3):
                add(request, PROMPT + step)
            apply(torch.randn(3, VOCABULARY), np.arange(3), 2)  # an unfinished chunk of the prefill
        yield apply(LOGITS[step], torch.randperm(3).numpy(), PROMPT + step)


first, second = torch.stack(list(on_v1())), torch.stack(list(on_v2()))
assert first[:, 1].equal(LOGITS[:, 1])
largest = {"largest_tilt": first - LOGITS, "largest_gap": first - second}
print(json.dumps({name: float(each.abs().max()) for name, each in largest.items()}))
