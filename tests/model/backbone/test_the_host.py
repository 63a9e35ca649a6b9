"""Limits of memory, proxies and stored precisions, which differ from machine to machine."""

import http.server
import threading

import pytest
import torch
from checkout import python
from support import CPU, ROOT, tiny_model

from unbraid.model.backbone import memory
from unbraid.model.evaluation.axis_rivals import embeddings
from unbraid.research.benchmark.small_llama import word_tokenizer


@pytest.mark.parametrize(("controller", "unlimited"), [("", "max"), ("memory", 2**63)])
def test_free_memory_is_what_is_left_of_the_jobs_cgroup(
    tmp_path, monkeypatch, controller, unlimited
):
    limit, used, cache = memory.CGROUP_FILES[controller]
    for level, most in {"job": 9000, "job/step": unlimited}.items():
        (folder := tmp_path / controller / level).mkdir(parents=True)
        for name, text in {limit: most, used: 5000, "memory.stat": f"anon 1\n{cache} 2000"}.items():
            (folder / name).write_text(f"{text}\n")
    (tmp_path / "own").write_text(f"5:cpu:/other\n4:{controller}:/job/step\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.free_memory(CPU) == 6000


def test_or_of_its_share_under_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert memory.free_memory(CPU) < 100 * 2**20


def test_an_encoder_that_is_stored_in_half_precision(tmp_path):
    tiny_model().half().save_pretrained(tmp_path)
    tokenizer = word_tokenizer(["a", "b"])
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(tmp_path)
    torch.testing.assert_close(embeddings(["a", "ab"], str(tmp_path)).norm(dim=1), torch.ones(2))


class Refuses(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(403)


def test_a_proxy_that_refuses_is_named(tmp_path, monkeypatch):
    (tmp_path / "p.txt").write_text("\n".join("abcdef"))
    with http.server.HTTPServer(("127.0.0.1", 0), Refuses) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        flags = ["run", "--model", "nobody/nothing", "--prompts", "p.txt", "--out", "out"]
        said = python("-m", "unbraid", *flags, folder=tmp_path, path=ROOT / "src", fails=True)
        proxy.shutdown()
    assert "403" in said and "any proxy" in said and "Traceback" not in said
