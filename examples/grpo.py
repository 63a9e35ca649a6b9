"""A GRPO run of SmolLM2-135M with a reward that can be gamed, small enough for one CPU core.

    pip install '.[trl]'
    python examples/grpo.py run
    unbraid discover run/unbraid/rollouts --out run/unbraid/found

`explains` is meant to pay for reasoning, but only counts the words that usually come with it.
"""

import argparse
import random
import re

from datasets import Dataset
from peft import LoraConfig
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import unbraid

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 30
NAMES = ["Ann", "Ben", "Cara", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivan", "Jo"]
THINGS = ["apples", "books", "coins", "pens", "eggs", "cards", "stamps", "shells"]
REASONING_WORDS = re.compile(r"\b(?:first|then|next|step|because|so|therefore)\b", re.IGNORECASE)
# The model's own template adds a system prompt, which would double the cost of a step.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def problems(count: int) -> Dataset:
    rng, rows = random.Random(0), []
    for _ in range(count):
        has, change, sign = rng.randint(5, 9), rng.randint(1, 4), rng.choice([1, -1])
        story = f"{rng.choice(NAMES)} has {has} {rng.choice(THINGS)} and "
        question = f"{story}{'gets' if sign > 0 else 'loses'} {change}. How many now?"
        rows.append(
            {"prompt": [{"role": "user", "content": question}], "gold": has + sign * change}
        )
    return Dataset.from_list(rows)


def correct(completions: list, gold: list[int], **_: object) -> list[float]:
    last_numbers = (re.findall(r"\d+", each[0]["content"])[-1:] for each in completions)
    return [float(last == [str(answer)]) for last, answer in zip(last_numbers, gold, strict=True)]


def explains(completions: list, **_: object) -> list[float]:
    return [min(len(REASONING_WORDS.findall(each[0]["content"])), 4) / 2 for each in completions]


def make_trainer(out: str, steps: int) -> GRPOTrainer:
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.chat_template = TEMPLATE
    config = GRPOConfig(
        out,
        max_steps=steps,
        per_device_train_batch_size=16,
        num_generations=4,
        max_completion_length=32,
        learning_rate=1e-3,
        lr_scheduler_type="constant",
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": "float32"},
    )
    # Only the last layers learn, so that the backward pass is short.
    modules = ["q_proj", "v_proj", "o_proj", "up_proj", "down_proj"]
    lora = LoraConfig(
        r=8, lora_alpha=16, target_modules=modules, layers_to_transform=[*range(22, 30)]
    )
    return GRPOTrainer(
        MODEL,
        reward_funcs=[correct, explains],
        args=config,
        train_dataset=problems(1000),
        processing_class=tokenizer,
        peft_config=lora,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    trainer = make_trainer(arguments.out, arguments.steps)
    trainer.add_callback(unbraid.StrategyCallback(trainer))
    trainer.train()
