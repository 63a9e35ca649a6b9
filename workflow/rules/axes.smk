# These settings say whether there is a search, and never change what it finds.
NOT_FOR_THE_SEARCH = {"in_a_run": False, "use_model": True, "rivals": False}


rule other_features:
    """Read the frozen model's features of the other responses."""
    input:
        samples=result("samples.parquet"),
        done=result("assignments/feature_index.parquet"),
        base=result("base"),
    output:
        out=result("assignments/other_features.safetensors"),
        feature_index=result("assignments/other_feature_index.parquet"),
    log:
        result("logs/other_features.log"),
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(),
    params:
        **job_params("other_features", gpus=1, **top_level("compute")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule discover:
    """Search for axes, and give every response its values."""
    input:
        responses=result(PLAN.responses),
        features=feature_files("safetensors") if PLAN.axes_use_model else [],
        feature_indices=feature_files("parquet") if PLAN.axes_use_model else [],
        samples=result_if(PLAN.axes_may_use_model, "samples.parquet"),
        base=result_if(PLAN.axes_may_use_model, "base"),
        partition=result_if(PLAN.shows_partition, PARTITION),
        functions=defining_files,
    output:
        out=result("axes/found.json"),
        values=result("axes/values.parquet"),
    log:
        result("logs/discover.log"),
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(int(PLAN.axes_may_use_model)),
    params:
        **job_params(
            "discover",
            gpus=int(PLAN.axes_may_use_model),
            compute=PLAN.compute if PLAN.axes_may_use_model else {},
            watched_settings={
                "discover": CONFIG["discover"] | NOT_FOR_THE_SEARCH,
                "assign": (
                    CONFIG["assign"]
                    if PLAN.axes_use_model or PLAN.axes_may_use_model
                    else None
                ),
                **top_level("define", "use_groups", "seed"),
            },
            whole_config=CONFIG,
            earlier=result(EARLIER_AXES),
            code=stage_fingerprint("discover") if IS_CHECKOUT else None,
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule publish_axes:
    """Write the tables and the page on the axes."""
    input:
        found=result("axes/found.json"),
        written=result_if(PLAN.written_names, PLAN.written_names),
        values=result("axes/values.parquet"),
        responses=result(PLAN.responses),
        prompts=result("prompts.parquet"),
        metrics=result_if(PLAN.has_labels, "axis_metrics.parquet"),
        payoff=result_if(PLAN.has_payoff and not PLAN.jobs, "payoff.parquet"),
        by_prompt=result_if(
            PLAN.has_payoff and not PLAN.jobs, "payoff_by_prompt.parquet"
        ),
        verdicts=result_if(PLAN.has_payoff and not PLAN.jobs, "verdicts/base.parquet"),
    output:
        out=result("axes.parquet"),
        assignments=result("assignments.parquet"),
        spans=result("spans.parquet"),
        unusual=result("unusual.parquet"),
        page=result(PLAN.axes_page),
        summary=result("axes/summary.txt"),
        config_copy=result("axes/config.yaml" if PLAN.jobs else "resolved_config.yaml"),
    log:
        result("logs/publish_axes.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params("publish_axes", config=CONFIG, memo=NAMED_AXES),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule assign_axis:
    """Take the axes' values as first codes."""
    input:
        found=result("axes/found.json"),
        values=result("axes/values.parquet"),
        responses=result(PLAN.responses),
    output:
        out=result("assignments/axis/{variant}.parquet"),
    log:
        result("logs/assign_axis.{variant}.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job_params("assign_axis", wanted=wanted_axes),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule evaluate_axes:
    """Score the axes against the withheld labels."""
    input:
        found=result("axes/found.json"),
        values=result("axes/values.parquet"),
        responses=result(PLAN.responses),
        labeller=labeller_if_any,
        features=feature_files("safetensors") if RIVALS else [],
        feature_indices=feature_files("parquet") if RIVALS else [],
        codes=result_if(RIVALS, PARTITION),
    output:
        out=result("axis_metrics.parquet"),
        csv=result("axis_metrics.csv"),
    log:
        result("logs/evaluate_axes.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params(
            "evaluate_axes",
            labelling=PLAN.labelling,
            split=CONFIG["generate"]["split"],
            **top_level("evaluate", "seed"),
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


if not PLAN.has_model:

    ruleorder: discover_in_text > discover > publish_axes

    rule discover_in_text:
        """Search for axes, and write the tables and pages on them."""
        input:
            file=prompts_file,
            files_in_a_folder=files_if_a_folder,
            functions=defining_files,
            labeller=labeller_if_any,
            verifier=verifier_if_any,
        output:
            # The stage replaces these together, so Snakemake must not delete them first.
            update(result("report.html")),
            update(result("axes.parquet")),
            update(result("assignments.parquet")),
            update(result("spans.parquet")),
            update(result("unusual.parquet")),
            update(result("axes/found.json")),
        log:
            result("logs/discover.log"),
        conda:
            ENVIRONMENT
        threads: all_cores
        params:
            **job_params(
                "discover_in_text",
                config=CONFIG,
                folder=str(PLAN.out),
                searches_again=SEARCHES_AGAIN,
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"
