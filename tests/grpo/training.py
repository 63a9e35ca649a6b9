"""A short GRPO run of the benchmark's small model. `torchrun` runs this file on each process."""

import json
import random
import sys
from pathlib import Path

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import unbraid
from unbraid.research.benchmark import traces

MODEL = Path(__file__).parents[2] / "results/published/full/base"


def brackets(completions, **_):
    return [float("(" in each) for each in completions]


def sometimes(prompts, **_):
    return [None if each.startswith("solve:2") else 1.0 for each in prompts]


def trainer_for(out, steps, rewards=(brackets, sometimes), rows=None, **settings):
    rng = random.Random(0)
    prompts = [traces.draw_prompt({"solve": {"largest": 9}}, {}, rng) + "\n" for _ in range(200)]
    defaults = {"per_device_train_batch_size": 48, "num_generations": 6, "save_strategy": "no"}
    config = GRPOConfig(
        str(out),
        max_steps=steps,
        max_completion_length=48,
        learning_rate=2e-5,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        **defaults | {"report_to": "none"} | settings,
    )
    data = Dataset.from_list(rows or [{"prompt": each} for each in prompts])
    evaluation = data.select(range(4)) if "eval_steps" in settings else None
    return GRPOTrainer(str(MODEL), list(rewards), config, data, evaluation)


if __name__ == "__main__":
    # 21 responses to a process, and 6 to a prompt: the fourth prompt's span both processes.
    trainer = trainer_for(out := Path(sys.argv[1]), 6, per_device_train_batch_size=21)
    trainer.add_callback(unbraid.StrategyCallback(trainer, fit_after=5))
    trainer.train()
    if trainer.is_world_process_zero():
        (out / "history.json").write_text(json.dumps(trainer.state.log_history))
