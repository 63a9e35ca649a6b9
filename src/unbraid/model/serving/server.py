"""Start vLLM's OpenAI-compatible server, with a run's guide inside it."""

import json
import logging
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from safetensors import safe_open

from unbraid.errors import UserError
from unbraid.model.engines.gpus import visible_gpus
from unbraid.model.engines.vllm_environment import CPU_BUILD, vllm_python, vllm_variables
from unbraid.model.folders.factorizations import base_of
from unbraid.model.folders.finding import find_model
from unbraid.model.guiding.head import EARLIER_HEAD, HEAD_FILE
from unbraid.model.serving.options import PROCESSOR
from unbraid.model.serving.served_guide import listed_strategies, strategies_in
from unbraid.storage.tables import Row, read_manifest

logger = logging.getLogger(__name__)
# `vllm serve` starts the same server, but only where the package is the official one.
SERVER = "vllm.entrypoints.launchers.api_server.entry"
# The CPU build stops altogether if it has to read a seeded request's prompt in chunks.
ON_A_CPU = ["--enforce-eager", "--no-enable-chunked-prefill"]
# vLLM's flags for what a guide cannot run with.
UNSUPPORTED = re.compile(r"--spec|-sc\b|--pipeline.parallel|-pp\b|--logits.processors")


def serve(
    path: Path, variant: str | None, host: str, port: int, python: str | None, flags: Sequence[str]
) -> None:
    """Serve until the process is interrupted. `flags` go to vLLM, and win over ours."""
    if refused := next(filter(UNSUPPORTED.match, flags), None):
        raise UserError(f"A guide cannot run with {refused.partition('=')[0]}. Leave it out.")
    folder = find_model(path, variant, None)
    manifest = read_manifest(folder, "factorization")
    _check_can_be_served(folder, manifest)
    _check_can_listen(host, port)
    has_gpu, name = bool(visible_gpus()), path.resolve().name
    interpreter = vllm_python(python, None if has_gpu else str(CPU_BUILD))
    options = {
        "--host": host,
        "--port": str(port),
        "--served-model-name": name,
        "--logits-processors": PROCESSOR,
        "--middleware": "unbraid.model.serving.middleware.Refusals",
        # A model's generation config would bring its own temperature, top-k and penalties.
        "--generation-config": "vllm",
        "--load-format": "safetensors",
        "--max-model-len": "-1",  # as long as fits
    }
    if arguments := (manifest["template"] or {}).get("arguments"):
        options["--default-chat-template-kwargs"] = json.dumps(arguments)
    command = [str(interpreter), "-P", "-m", SERVER, "--model"]
    command += [str(base_of(folder).absolute()), *(e for pair in options.items() for e in pair)]
    # In float32, the Gumbel noise is too coarse to draw rare tokens correctly.
    command += ["--use-fp64-gumbel", *([] if has_gpu else ON_A_CPU), *flags]
    logger.info("%s", _how_to_ask(folder, manifest, name, host, port))
    with tempfile.TemporaryDirectory() as scratch:
        # The server gets a copy, so that the run can be redone while it is up.
        (guide := Path(scratch) / "guide").mkdir()
        for file in ("unbraid.json", HEAD_FILE):
            shutil.copyfile(folder / file, guide / file)
        variables = vllm_variables(interpreter, Path(scratch), guide)
        with subprocess.Popen(command, env=variables) as server:
            # Either signal stops vLLM too, and is no failure.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                status = server.wait()
            except KeyboardInterrupt:
                server.terminate()
                return
    if status:
        raise UserError(f"vLLM stopped, with the status {status}. Its output above may say why.")


def _check_can_be_served(folder: Path, manifest: Row) -> None:
    if "leading" not in manifest:
        raise UserError(
            f"{folder} is not a guide. Serve the variant `guided`, or use `unbraid export` to get "
            "adapters that plain vLLM serves."
        )
    if not (folder / HEAD_FILE).is_file():
        raise UserError(f"{folder} has no {HEAD_FILE}. Copy the whole folder again.")
    with safe_open(folder / HEAD_FILE, "pt") as head:
        if "token_vectors" not in set(head.keys()):
            raise UserError(EARLIER_HEAD)


def _check_can_listen(host: str, port: int) -> None:
    """Refuse a wrong address now, and not after vLLM's environment has been built."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error}). Give another --port or --host."
        ) from error


def _how_to_ask(folder: Path, manifest: Row, name: str, host: str, port: int) -> str:
    latent, _ = strategies_in(folder)
    lines = [f"Starting vLLM at http://{host}:{port}/v1, with the model {name!r}."]
    for index, group in enumerate(latent.groups()):
        named = {"group": group} if len(latent.groups()) > 1 else {}
        if strategies := listed_strategies(latent, index):
            example = json.dumps(
                {"vllm_xargs": {"strategy": strategies[0]} | named}, ensure_ascii=False
            )
            lines.append(
                f"To steer a request, add {example}, or one of {len(strategies) - 1} other values."
            )
    if manifest["stop"]:
        lines.append(f"The run's responses ended at {json.dumps({'stop': manifest['stop']})}.")
    if manifest["prefill"]:
        lines.append(f"They began with {json.dumps(manifest['prefill'])}, so yours should too.")
    return "\n".join(lines)
