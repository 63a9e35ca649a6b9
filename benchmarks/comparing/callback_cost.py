"""The processor time that the callback takes, within the GRPO run of `examples/grpo.py`."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import unbraid
from examples.grpo import STEPS, make_trainer


class Timed(unbraid.StrategyCallback):
    """A timed callback. The example has no substeps, so all its work is at the ends of steps."""

    def on_step_begin(self, *_: object, **__: object) -> None:
        self.began = time.process_time()

    def on_step_end(self, *arguments: object, **others: object) -> None:
        trained = time.process_time()
        super().on_step_end(*arguments, **others)
        self.seconds.append((trained - self.began, time.process_time() - trained))


def measure(work: Path) -> Iterator[dict]:
    trainer = make_trainer(str(work / "smollm2"), STEPS)
    trainer.add_callback(callback := Timed(trainer))
    callback.seconds = []
    trainer.train()
    steps, own = zip(*callback.seconds, strict=True)
    fitting = own.index(max(own))
    cases = {
        "a step before the axes are fitted": (median(steps[:fitting]), median(own[:fitting])),
        "the step that fits them": (steps[fitting], own[fitting]),
        "a step after it": (median(steps[fitting + 1 :]), median(own[fitting + 1 :])),
        "the whole run": (sum(steps), sum(own)),
    }
    for name, (training, watching) in cases.items():
        yield {
            "seconds_of": name,
            "training": training,
            "callback": watching,
            "ratio": watching / training,
        }
