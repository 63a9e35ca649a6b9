"""`unbraid discover` and `unbraid run` as Python calls."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unbraid.axes.defined import Definition
from unbraid.axes.evidence.base import Evidence
from unbraid.axes.evidence.registry import checked_evidence
from unbraid.axes.server import Server
from unbraid.errors import UserError
from unbraid.extras import require_full_install
from unbraid.library.discovering import Options, discover_in_folder, discover_in_memory
from unbraid.library.discovery import Discovery, Folder, as_a_list, load_axes
from unbraid.library.finishing import compare_after_workflow, named_by
from unbraid.library.results import Published
from unbraid.library.run_folder import Request, threads_of, verifier_settings


def discover(
    responses: Any,
    *,
    out: Folder | None = None,
    scores: str | Sequence[str] | None = None,
    lower_is_better: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    show: str | Sequence[str] | None = None,
    define: Mapping[str, Definition] | None = None,
    evidence: Sequence[Evidence] | None = None,
    encoder: Folder | None = None,
    model: Folder | None = None,
    prompt_column: str | None = None,
    prompt_template: str | None = None,
    response_column: str | Sequence[str] | None = None,
    name_server: str | None = None,
    name_model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    cores: int | None = None,
    overwrite: bool = False,
) -> Discovery:
    """Find the axes in a table that has several responses to each prompt.

    Args:
        responses: A data frame, a list of dicts, a file, a folder, a glob, or "hf:NAME".
        out: A folder for the results. A later call there keeps its axes, unless it changes a
            setting of the search. Without a folder, everything stays in memory.
        scores: A column of scores, or several, to see which values pay.
        lower_is_better: A column of scores of which more is bad, such as a cost, or several. They
            need not be among `scores` too.
        by: A column of models, checkpoints or steps, or two such as ["run", "step"]. The result
            then has a `comparison`.
        show: A further column for the page to hold as a filter, or several.
        define: Axes of your own, by name. Each is a regular expression, a function of (prompt,
            response), "FILE.py:FUNCTION", "column:NAME", or an `unbraid.Reader`.
        evidence: Objects of `unbraid.Evidence`, whose facts the search may use in its rules.
        encoder: A sentence encoder in ONNX, from the hub or a folder. It sharpens the list of
            unusual responses, and the axes that you teach. It needs the extra `encoder`.
        model: A Hugging Face name or a folder, whose features are searched too. It needs `out`
            and the full install.
        prompt_column: The column of the prompt, if it is not a usual one.
        prompt_template: Or how to join several columns, such as "{Body} {Question}".
        response_column: The column of the response, or several.
        name_server: An OpenAI-compatible server, such as "http://localhost:8080/v1", to write and
            test a name for each axis. This call sends it excerpts of responses, and any key in
            UNBRAID_API_KEY. The names are kept, and the address is not. If the server fails, a
            search in memory is returned with a warning.
        name_model: The model to ask there.
        settings: Any keys of the config, such as {"discover.most_axes": 5}.
        cores: How many cores to use for a verifier, or for a run with a model. The default is all.
        overwrite: Asks for a new search, and lets these responses replace others in `out`.

    Example:
        >>> found = unbraid.discover(unbraid.example())
        >>> print(found)
        Found: 24 axes.
          0. raises an error: 6% of 1,864 have it
        ...
    """
    server = Server.if_named(name_server, name_model)
    define = define or {}
    as_text = {
        name: each for name, each in define.items() if isinstance(each, str | re.Pattern | Path)
    }
    as_code = {name: each for name, each in define.items() if name not in as_text}
    options = Options(threads_of(cores), as_code, checked_evidence(evidence))
    lists = {
        "responses.columns": as_a_list(response_column),
        "verifier.lower_is_better": as_a_list(lower_is_better),
        "compare.by": as_a_list(by),
        "report.columns": as_a_list(show),
    }
    given = {"prompts.column": prompt_column, "prompts.template": prompt_template}
    named = given | {"base.model": model, "encoder": encoder} | lists
    keys = {key: value for key, value in named.items() if value}
    keys |= {f"define.{name}": each for name, each in as_text.items()}
    keys |= verifier_settings(None, None, as_a_list(scores))
    request = _request(out, False, {"responses": responses}, keys | dict(settings or {}), overwrite)
    if out is None and model:
        raise UserError("A search with a model keeps its work in a folder. Give out=.")
    if out is None:
        published: Published | None = discover_in_memory(responses, request, options)
    elif not request.needs_a_model():
        published = discover_in_folder(request, options)
    elif as_code or options.evidence:
        raise UserError(
            "With a model, jobs run in other processes, which cannot take objects. Give each "
            'function as "FILE.py:FUNCTION", and leave out your own readers and evidence.'
        )
    else:
        compare_after_workflow(_launch(request, cores))
        published = load_axes(request.folder, define=define)._published
    assert published
    return Discovery(named_by(server, published) if server else published)


def run(
    prompts: Any = None,
    *,
    out: Folder,
    model: Folder | None = None,
    responses: Any = None,
    settings: Mapping[str, Any] | None = None,
    cores: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Sample, search and train, as `unbraid run` does. Return the folder, for `unbraid.load`.

    Args:
        prompts: A list of texts or of conversations, or whatever `discover` takes.
        out: The run's folder. A later call there redoes only what has changed.
        model: A Hugging Face name, or a folder.
        responses: A table to train on, in place of `prompts` and of sampling.
        settings: Any keys of the config, such as {"train.steps": 400}.
        cores: How many cores to use. The default is all.
        overwrite: Lets other `responses` replace the results that `out` holds.

    Example:
        >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
        >>> unbraid.run("examples/python_tasks.csv", model=model, out="my-run").name
        'my-run'
    """
    keys = ({"base.model": model} if model else {}) | dict(settings or {})
    sources = {"prompts": prompts, "responses": responses}
    folder = _launch(_request(out, True, sources, keys, overwrite), cores)
    compare_after_workflow(folder)
    return folder


def _request(
    out: Folder | None,
    trains: bool,
    sources: Mapping[str, Any],
    settings: Mapping[str, Any],
    overwrite: bool,
) -> Request:
    """Build the request. A whole section, such as {"train": {...}}, is merged key by key."""
    plain = json.loads(json.dumps(settings, default=_as_text))
    sections = {k: e for k, e in plain.items() if isinstance(e, dict) and e and "." not in k}
    values = [(key, each) for key, each in plain.items() if key not in sections]
    return Request(Path(out or ""), trains, sources, [sections], values, overwrite)


def _as_text(value: Any) -> str:
    """Convert a value that JSON cannot hold. A compiled pattern keeps its flags."""
    if isinstance(value, re.Pattern):
        flags = "".join(each for each in "aimsx" if value.flags & re.RegexFlag[each.upper()])
        return f"(?{flags})" * bool(flags) + str(value.pattern)
    return str(value)


def _launch(request: Request, cores: int | None) -> Path:
    require_full_install("A run with a model", "snakemake")
    from unbraid.pipeline.job import causes_of_failure
    from unbraid.pipeline.launch import Launch

    began = time.time()
    if Launch(request, cores=None if cores is None else str(cores)).run():
        causes = causes_of_failure(request.folder / "logs", began)
        raise UserError("\n".join(causes) or "The run stopped. Its cause is printed above.")
    return request.folder
