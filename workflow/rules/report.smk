rule figures:
    """Draw the figures, as PNG and PDF."""
    input:
        metrics=result("metrics.parquet"),
        dynamics=result("dynamics.parquet"),
        histories=every_job("history.parquet"),
        inferences=every_job("inferences.parquet"),
        snapshot_inferences=every_job("snapshot_inferences.parquet"),
        samples=result("samples.parquet"),
        reference=result("reference.parquet"),
        base=result("base"),
        probes=result_if(
            PLAN.scores_labels and CONFIG["evaluate"]["probes"], "probes.parquet"
        ),
        labels=result_if(PLAN.scores_labels, "labels.parquet"),
        steering=result_if(STEERED_GUIDES, "steering.parquet"),
        guide=[result(f"models/{name}/{seed}") for name, seed in STEERED_GUIDES[:1]],
    output:
        out=directory(result("figures")),
    log:
        result("logs/figures.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params(
            "figures",
            split=CONFIG["generate"]["split"],
            variants=PLAN.variants if PLAN.compared_guides else PLAN.trained_variants,
            main=CONFIG["run"],
            supervised=PLAN.supervised,
            own_prompts=PLAN.has_own_prompts,
            trust_remote_code=CONFIG["compute"]["trust_remote_code"],
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


if PLAN.jobs:

    rule report:
        """Write the self-contained page, and the config that it describes."""
        input:
            metrics=result("metrics.parquet"),
            generations=result("generations.parquet"),
            samples=result("samples.parquet"),
            reference=result("reference.parquet"),
            models=[result(f"models/{name}/{seed}") for name, seed in PLAN.jobs],
            clusters=[result(path) for path in PLAN.cluster_tables],
            figures=result("figures"),
            axes=result_if(PLAN.finds_axes, "axes/summary.txt"),
            found=result_if(PLAN.finds_axes, "axes/found.json"),
            steering=result_if(PLAN.steered_jobs, "steering.parquet"),
            guided=of_jobs(STEERED_GUIDES[:1], "steered.parquet"),
            payoff=result_if(PLAN.has_payoff, "payoff.parquet"),
            by_prompt=result_if(PLAN.has_payoff, "payoff_by_prompt.parquet"),
        output:
            out=result("report.html"),
            resolved_config=result("resolved_config.yaml"),
        log:
            result("logs/report.log"),
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "report",
                config=CONFIG,
                supervised=PLAN.supervised,
                guides=[] if PLAN.compared_guides else PLAN.guided,
                steered=PLAN.steered_jobs[:1],
                labelling=PLAN.labelling if PLAN.has_labels else None,
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"
