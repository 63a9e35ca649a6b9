"""`unbraid serve` on a finished run: its control beside transformers', and its throughput.

python benchmarks/serving.py RUN OUT.csv [flags for unbraid serve]

Both engines give one unchecked draw for each value of the run's defined axes, on test prompts.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import Any

import openai
import polars as pl

import unbraid
from unbraid.model.samples import cap_of, framing_of, prompts_by_group

AT_ONCE, TOKENS, ROUNDS = 32, 32, 5


async def completions(port: int, requests: list[dict[str, Any]]) -> list[str]:
    turn, address = asyncio.Semaphore(AT_ONCE), f"http://127.0.0.1:{port}/v1"
    async with openai.AsyncOpenAI(base_url=address, api_key="none") as client:

        async def ask(request: dict[str, Any]) -> str:
            async with turn:
                return (await client.completions.create(model="run", **request)).choices[0].text

        return await asyncio.gather(*map(ask, requests))


def measure(run: Path, port: int) -> list[dict[str, Any]]:
    samples, model = (
        run / "samples.parquet",
        unbraid.load(run, precision="bfloat16", batch_size=256),
    )
    ((rows,), cap) = prompts_by_group(samples, "test").values(), cap_of(samples)
    stored = pl.read_parquet(run / "prompts.parquet").select("prompt_id", "messages").rows()
    chats = [
        json.loads(e) if (e := dict(stored)[row["prompt_id"]]) else row["prompt"] for row in rows
    ]
    defined = pl.read_parquet(run / "axes.parquet").filter(source="defined")
    values = defined.select("axis_name", "value_name", "value").rows()
    strategies = [{"vllm_xargs": {"strategy": f"{axis}={name}"}} for axis, name, _ in values]

    def seconds(is_steered: bool) -> float:
        bodies = [strategies[n % len(values)] if is_steered else {} for n in range(AT_ONCE)]
        requests = [
            {
                "prompt": row["prompt_ids"],
                "max_tokens": TOKENS,
                "extra_body": body | {"ignore_eos": True},
            }
            for row, body in zip(rows * AT_ONCE, bodies, strict=False)
        ]
        start = time.perf_counter()
        asyncio.run(completions(port, requests))
        return time.perf_counter() - start

    seconds(True)  # warms the server, and caches the prompts for both sides
    speed = median(seconds(False) / seconds(True) for _ in range(ROUNDS))
    results = [{"what": f"steered share of unsteered throughput, at {AT_ONCE}", "vllm": speed}]
    ending = {"max_tokens": cap, "stop": framing_of(samples)["stop"]}
    requests = [
        {"prompt": e["prompt_ids"], "extra_body": body} | ending
        for body in strategies
        for e in rows
    ]
    asked = [{axis: name} for axis, name, _ in values for _ in rows]
    texts = {
        "vllm": asyncio.run(completions(port, requests)),
        "transformers": model.generate(
            chats * len(values), strategy=asked, max_new_tokens=cap, check=False, seed=0
        ),
    }
    for number, (axis, name, value) in enumerate(values):
        own = {
            e: [text or " " for text in each[number * len(rows) :][: len(rows)]]
            for e, each in texts.items()
        }
        read = {e: model.infer(chats, each, axis=axis).mode.tolist() for e, each in own.items()}
        control = {engine: fmean(each == value for each in found) for engine, found in read.items()}
        results.append({"what": f"control of {axis}={name}", "n": len(rows)} | control)
    return results


def main(run: Path, out: Path, flags: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "unbraid", "serve", run, "--port", str(port), *flags]
    with subprocess.Popen([*command, "--served-model-name", "run"]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(1)
            pl.DataFrame(measure(run, port)).write_csv(out, float_precision=3)
        finally:
            server.terminate()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
