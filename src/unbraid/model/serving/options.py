"""How vLLM is told to load the guide."""

PROCESSOR = "unbraid.model.serving.processor:GuideProcessor"
# For `load(vllm=True)`. A response's weight needs its probability under the guide.
ENGINE_OPTIONS = {"logits_processors": [PROCESSOR], "logprobs_mode": "processed_logprobs"}
