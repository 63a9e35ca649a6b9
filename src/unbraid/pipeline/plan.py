"""What follows from a config: which jobs there are, and what each starts from."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from unbraid.analysis.labellers import Labelling
from unbraid.axes.names import DROP, axis_names, changes, is_number
from unbraid.model.engines.gpus import visible_gpus
from unbraid.model.latents.registry import LATENTS
from unbraid.research.benchmark.traces import FAMILIES
from unbraid.settings.schema import Config
from unbraid.settings.validation import has_labels, users_file
from unbraid.user_functions import file_of


class Plan:
    """Paths are relative to `out`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        benchmark, labeller = config["benchmark"], config["labeller"]
        self.out = Path(config["out"] or f"results/{config['name']}")
        self.sizes = {family: benchmark["sizes"][family] for family in benchmark["families"]}
        self.splits = {
            key: value
            for key, value in config["prompts"].items()
            if key not in ("file", "column", "template")
        }
        self.reading = {key: config["prompts"][key] for key in ("column", "template")}
        self.fits_base = config["base"]["model"] is None or config["base"]["fine_tune"]
        self.has_own_prompts = users_file(config) is not None
        self.has_own_responses = config["responses"]["file"] is not None
        self.responses = "responses.parquet" if self.has_own_responses else "samples.parquet"
        self.has_labels = has_labels(config)
        self.labelling: Labelling = {
            "labeller": labeller,
            "separators": benchmark["separators"],
            "buried": benchmark["buried"],
        }
        self.labeller_file = str(file_of(labeller)) if labeller else None

        seeds_of = dict.fromkeys(config["run"], config["seeds"])
        seeds_of |= {n: config["seeds"][:1] for n in config["run_once"] if n not in seeds_of}
        self.jobs = [(name, seed) for name, seeds in seeds_of.items() for seed in seeds]
        self.variants = {name: config["variants"][name] for name in seeds_of}
        self.supervised = [name for name, row in self.variants.items() if row["start"] == "labels"]
        # Those whose codes are judged without labels, against the clusters that they began as.
        self.judged_jobs = [
            (name, seed)
            for name, seed in self.jobs
            if self.has_own_prompts
            and self._can_be_steered(name)
            and not LATENTS[self.variants[name]["latent"]].has_axes
        ]
        self.changes = {g: each for g, words in config["codes"].items() if (each := changes(words))}
        self.cluster_tables = sorted(
            {
                f"assignments/{self._search_seed(seed)}/clusters.parquet"
                for name, seed in self.jobs
                if self._source(name) in ("head", "kmeans")
            }
        )

        discover = config["discover"]
        starts = {row["start"] for row in self.variants.values()}
        self.finds_axes = discover["in_a_run"] or not self.jobs or "axis" in starts
        self.has_model = config["base"]["model"] is not None or not self.has_own_responses
        self.axes_use_model = discover["use_model"] and self.has_model
        not_searching = ("in_a_run", "use_model", "rivals")
        self.search_for_axes = {k: e for k, e in discover.items() if k not in not_searching}
        self.axes_page = "axes.html" if self.jobs else "report.html"

        # Those with the first's strategies are set beside its rivals.
        steerable = [job for job in self.jobs if self._can_be_steered(job[0])]
        steerable.sort(key=lambda job: self._source(job[0]) != "axis")
        self.steered_jobs = [
            e for e in steerable if self._strategies(*e) == self._strategies(*steerable[0])
        ]
        verifier = config["verifier"]
        self.verifier_file = str(file_of(verifier["function"])) if verifier["function"] else None
        may_fail = not self.has_own_prompts and any(FAMILIES[e].solution for e in self.sizes)
        verifies_any_text = may_fail or bool(verifier["answers"] or verifier["function"])
        self.verifies_steered = verifies_any_text and bool(self.steered_jobs)
        self.has_payoff = self.verifies_steered or (
            self.finds_axes and (verifies_any_text or bool(verifier["scores"]))
        )
        self.explored = config["sample"]["per_prompt"] if verifies_any_text else 0

        uses_vllm, self.why_this_sampler = self._sampler()
        self.vllm = config["vllm"] if uses_vllm else None
        self.sampling_gpus = config["vllm"]["tensor_parallel"] if uses_vllm else 1
        # A job for which no GPU is counted must take none.
        self.compute = config["compute"] if self.gpus() else config["compute"] | {"device": "cpu"}

    def has_codes(self, variant: str) -> bool:
        return LATENTS[self._config["variants"][variant]["latent"]].has_codes

    def assignment(self, variant: str, seed: int) -> str | None:
        source = self._source(variant)
        if source in (None, "labels"):
            return source and "assignments/labels.parquet"
        if source == "axis":
            return f"assignments/axis/{variant}.parquet"
        name = "regrouped" if source == "head" and self.changes else source
        return f"assignments/{self._search_seed(seed)}/{name}.parquet"

    def names(self, variant: str, seed: int) -> str | None:
        start = self._config["variants"][variant]["start"] if self.has_codes(variant) else None
        if start == "labels":
            return "assignments/labels.json"
        return f"assignments/{self._search_seed(seed)}/names.json" if start == "head" else None

    def axis_names(self, variant: str) -> str | None:
        is_of_axes = self._source(variant) == "axis" and self.has_codes(variant)
        return f"assignments/axis/{variant}.json" if is_of_axes else None

    def wanted_axes(self, variant: str) -> dict[str, Any]:
        """All as numbers, so that a new name changes nothing."""
        row, words = self._config["variants"][variant], axis_names(self._config["axes"])

        def called(names: Collection[str]) -> dict[str, list[int]]:
            found = {g: [n for n in said if said[n] in names] for g, said in words.items()}
            return {group: numbers for group, numbers in found.items() if numbers}

        return {
            "numbers": [int(each) for each in row["axes"] if is_number(each)],
            "named": called(row["axes"]),
            "dropped": {} if row["axes"] else called([DROP]),
            "several": LATENTS[row["latent"]].has_axes,
        }

    def gpus(self, wanted: int = 1) -> int:
        """How many to ask a cluster for. The small Llama needs none unless it is told to."""
        device = self._config["compute"]["device"]
        is_small = self._config["base"]["model"] is None
        return 0 if device == "cpu" or (device == "auto" and is_small) else wanted

    def _source(self, variant: str) -> str | None:
        """A latent with codes needs one even from a random start, for its number of codes."""
        row = self._config["variants"][variant]
        if row["start"] == "random":
            return "head" if self.has_codes(variant) else None
        return row["start"]

    def _can_be_steered(self, variant: str) -> bool:
        return self.has_codes(variant) and self.variants[variant]["start"] in (
            "head",
            "kmeans",
            "axis",
        )

    def _strategies(self, variant: str, seed: int) -> Any:
        is_of_axes = self._source(variant) == "axis"
        return self.wanted_axes(variant) if is_of_axes else self.assignment(variant, seed)

    def _search_seed(self, seed: int) -> int:
        """Names are for the clusters of the preview, so then every seed starts from those."""
        return self._config["seeds"][0] if any(self._config["codes"].values()) else seed

    def _sampler(self) -> tuple[bool, str]:
        sampler = self._config["sampler"]
        if self._config["base"]["model"] is None:
            return False, "the benchmark's own model is too small for vLLM"
        if sampler != "auto":
            return sampler == "vllm", f"sampler is {sampler}"
        if self._config["compute"]["device"] == "cpu":
            return False, "compute.device is cpu"
        has_gpu = bool(visible_gpus())
        return has_gpu, f"this machine has {'a' if has_gpu else 'no'} CUDA device"
