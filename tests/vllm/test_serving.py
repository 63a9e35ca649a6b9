"""`unbraid serve` and `load(vllm=True)`, on real vLLM with a tiny guided model."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import openai
import pytest
from checkout import python
from support import ROOT, tiny_model

import unbraid
from unbraid.model.engines.vllm_environment import vllm_python, vllm_variables
from unbraid.research.benchmark.small_llama import word_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:.*stopped at max_new_tokens")
LETTERS = list(map(chr, range(65, 91)))
PROMPTS = [first + second + "C" for first in LETTERS[:8] for second in LETTERS[8:16]]
STRATEGIES, LONG = ["q=yes", "q=no", None, "q=no,z=yes"], 120


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model = tiny_model("qwen2", vocabulary=32, head_size=64)  # vLLM's CPU kernels want heads of 64
    model.save_pretrained(folder / "model")
    word_tokenizer([*LETTERS, "1", "2", "3"]).save_pretrained(folder / "model")
    (folder / "prompts.txt").write_text("\n".join(PROMPTS))
    flags = ["--model", "model", "--prompts", "prompts.txt", "--define", "q=Q", "--define", "z=Z"]
    settings = ["sample.max_new_tokens=24", "sample.per_prompt=32", "discover.use_model=false"]
    flags += [*(f"--set={each}" for each in settings), "--out", "run", "--until", "finish_model"]
    python("-m", "unbraid", "run", *flags, folder=folder, path=ROOT / "src")
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return unbraid.load(run)


@pytest.fixture(scope="module")
def address(run, vllm):
    """A server with so little room that long requests are preempted, and prefills are chunked."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "unbraid", "serve", run, "--port", str(port)]
    command += ["--python", vllm_python(None, vllm["requirements"]), "--dtype", "float32"]
    command += ["--block-size", "32", "--num-gpu-blocks-override", "20", "--max-model-len", "160"]
    command += ["--max-num-batched-tokens", "16", "--max-num-seqs", "16"]
    command += ["--enable-chunked-prefill", "--logprobs-mode", "processed_logprobs"]
    with subprocess.Popen(command) as server:
        try:
            while not page(f"http://127.0.0.1:{port}/v1/models"):
                assert server.poll() is None
                time.sleep(1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def page(url):
    with suppress(OSError), urllib.request.urlopen(url) as reply:
        return reply.read().decode()


def asking(prompt, strategy, **options):
    body = {"vllm_xargs": {"strategy": strategy}} if strategy else {}
    body |= {"skip_special_tokens": False} | options.pop("extra", {})
    return {"model": "run", "prompt": prompt + "\n", "extra_body": body, "max_tokens": 24} | options


def client_of(address, kind=openai.OpenAI):
    return kind(base_url=f"{address}/v1", api_key="none", max_retries=0)


def as_mapping(strategy):
    return strategy and dict(each.split("=") for each in strategy.split(","))


def test_a_mixed_batch_is_steered_as_on_transformers(address, model):
    async def ask_all():
        async with client_of(address, openai.AsyncOpenAI) as client:
            calls = (
                asking(*each, temperature=0) for each in zip(PROMPTS, STRATEGIES * 4, strict=False)
            )
            return await asyncio.gather(*(client.completions.create(**each) for each in calls))

    options = {"greedy": True, "check": False, "max_new_tokens": 24}
    expected = model.generate(PROMPTS[:16], strategy=[*map(as_mapping, STRATEGIES)] * 4, **options)
    texts = [each.choices[0].text.removesuffix("<end>") for each in asyncio.run(ask_all())]
    assert texts == expected
    assert expected != model.generate(PROMPTS[:16], **options)


def test_preemption_and_a_cancelled_request_change_no_response(address):
    def request(number):
        extra = {
            "ignore_eos": True,
            "vllm_xargs": {"strategy": "q=no,z=no", "strength": number / 8},
        }
        return asking(
            PROMPTS[number], None, temperature=0, logprobs=0, max_tokens=LONG, extra=extra
        )

    async def cancelled(client):
        async with await client.completions.create(**request(20), stream=True) as stream:
            await anext(stream)

    async def together():
        async with client_of(address, openai.AsyncOpenAI) as client:
            calls = [client.completions.create(**request(number)) for number in range(12)]
            return (await asyncio.gather(cancelled(client), *calls))[1:]

    def preemptions():
        return float(re.search(r"num_preemptions_total\{\S* (\S+)", page(f"{address}/metrics"))[1])

    with client_of(address) as client:
        alone = [client.completions.create(**request(n)).choices[0] for n in range(12)]
    before = preemptions()
    for reply, expected in zip(asyncio.run(together()), alone, strict=True):
        ours, theirs = reply.choices[0].logprobs, expected.logprobs
        assert ours.tokens == theirs.tokens
        assert ours.token_logprobs == pytest.approx(theirs.token_logprobs, abs=2e-3)
    assert preemptions() > before


def test_a_stream_is_the_same_response_and_several_choices_are_all_steered(address):
    with client_of(address) as client:
        whole = client.completions.create(**asking("ABC", "q=yes", temperature=0)).choices[0].text
        parts = client.completions.create(**asking("ABC", "q=yes", temperature=0, stream=True))
        assert "".join(part.choices[0].text for part in parts) == whole
        shares = [
            sum(
                "Q" in each.text
                for each in client.completions.create(**asking("ABC", value, n=40)).choices
            )
            for value in ("q=no", "q=yes")
        ]
    assert shares[1] - shares[0] > 20


@pytest.mark.parametrize(
    ("strategy", "options", "said"),
    [
        ("q=maybe", {}, "q=no.*q=yes.*z=no"),
        ("q=maybe", {"stream": True}, "q=no.*q=yes.*z=no"),
        ("q=yes", {"extra": {"use_beam_search": True}, "max_tokens": 2}, "cannot search beams"),
        ("q=yes", {"presence_penalty": 1}, "presence_penalty changes the logits"),
    ],
)
def test_a_wrong_request_gets_a_400_and_the_server_goes_on(address, strategy, options, said):
    with client_of(address) as client:
        with pytest.raises(openai.BadRequestError, match=said):
            client.completions.create(**asking("ABC", strategy, **options))
        assert client.completions.create(**asking("ABC", None, presence_penalty=1)).choices


def test_load_runs_the_same_guide_on_vllm_and_checks_and_reweights_there(run, model, vllm):
    on_vllm = unbraid.load(run, vllm=vllm_python(None, vllm["requirements"]))
    options = {"strategy": {"q": "yes", "z": "no"}, "max_new_tokens": 24}
    greedy = options | {"greedy": True, "check": False}
    assert on_vllm.generate(PROMPTS[:8], **greedy) == model.generate(PROMPTS[:8], **greedy)
    theirs, ours = (
        e.generate(PROMPTS, draws=4, seed=0, details=True, **options) for e in (on_vllm, model)
    )
    assert all("Q" in each.text and "Z" not in each.text for each in theirs)
    effective = [sum(each.effective_draws for each in own) / len(own) for own in (theirs, ours)]
    assert effective[0] == pytest.approx(effective[1], abs=0.4) and effective[0] < 3.5


def test_the_gpus_runner_gets_the_same_tilts_through_its_own_classes(run, vllm, tmp_path):
    interpreter = vllm_python(None, vllm["requirements"])
    variables = vllm_variables(interpreter, tmp_path, run / "models/guided/0")
    script = Path(__file__).with_name("drive_both_runners.py")
    said = subprocess.check_output([interpreter, script], env=variables, text=True)
    result = json.loads(said.splitlines()[-1])
    assert result["largest_tilt"] > 0.5 and result["largest_gap"] < 1e-4
