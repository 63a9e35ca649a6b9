STEERED = [f"{variant}/{seed}" for variant, seed in PLAN.steered_jobs]
STEERED += ["base/rivals"] if STEERED else []
VERIFIED = STEERED if PLAN.verifies_steered else []
STEERING = {
    "split": CONFIG["generate"]["split"],
    "explored": PLAN.explored,
    "max_new_tokens": CONFIG["sample"]["max_new_tokens"],
    "gpus": PLAN.sampling_gpus,
    "watches": [CONFIG["sampler"]],
    "define": CONFIG["define"],
    "vllm": PLAN.vllm,
    "compute": PLAN.compute,
}


rule steer:
    """Ask one trained model for each strategy."""
    input:
        samples=result("samples.parquet"),
        reference=result("reference.parquet"),
        base=result("base"),
        factorization=result("jobs/{variant}/{seed}/factorization"),
        assignments=first_assignment,
        found=job_axes,
    output:
        out=result("jobs/{variant}/{seed}/steered.parquet"),
    log:
        result("logs/steer.{variant}.{seed}.log"),
    priority: 1
    conda:
        ENVIRONMENT
    threads: share_of_cores
    resources:
        gpu=PLAN.gpus(PLAN.sampling_gpus),
    params:
        **job_params(
            "steer",
            variant=job_variant,
            seed=job_seed,
            most_prompts=CONFIG["steering"]["prompts"],
            repeats=CONFIG["steering"]["repeats"],
            dial=dial_if_guided,
            draws=CONFIG["steering"]["draws"],
            most_draws=CONFIG["steering"]["most_draws"],
            **STEERING,
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


if PLAN.steered_jobs:
    LEAD = PLAN.steered_jobs[0]

    rule steer_rivals:
        """Ask the base model for the same strategies in other ways."""
        input:
            samples=result("samples.parquet"),
            reference=result("reference.parquet"),
            prompts=result("prompts.parquet"),
            base=result("base"),
            factorization=result(f"jobs/{STEERED[0]}/factorization"),
            assignments=result(PLAN.assignment(*LEAD)),
            found=axes_of(LEAD[0]),
            named_codes=result_if(PLAN.named_codes(*LEAD), PLAN.named_codes(*LEAD)),
        output:
            out=result("jobs/base/rivals/steered.parquet"),
        log:
            result("logs/steer_rivals.log"),
        conda:
            ENVIRONMENT
        threads: share_of_cores
        resources:
            gpu=PLAN.gpus(PLAN.sampling_gpus),
        params:
            **job_params(
                "steer_rivals",
                instructs=PLAN.has_own_prompts,
                names=CONFIG["axes"] if CONFIG["steering"]["rivals"] else {},
                memo=NAMED_PARTITION,
                **STEERING,
                **top_level("seed", "steering"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"

    rule evaluate_steering:
        """Judge whether the strategies came."""
        input:
            samples=result("samples.parquet"),
            assignments=result(PLAN.assignment(*LEAD)),
            searched=searched_if_flat(LEAD[0]),
            steered=[result(f"jobs/{job}/steered.parquet") for job in STEERED],
            fidelity=of_jobs(STEERED_GUIDES, "fidelity.parquet"),
            labeller=labeller_if_any,
        output:
            out=result("steering.parquet"),
            csv=result("steering.csv"),
        log:
            result("logs/evaluate_steering.log"),
        conda:
            ENVIRONMENT
        params:
            **job_params(
                "evaluate_steering",
                labelling=PLAN.labelling if PLAN.has_labels else None,
                **top_level("evaluate"),
            ),
        shell:
            "unbraid stage {params.job:q} --log {log:q}"


rule verify:
    """Say which responses are right. Only evaluation descends from this."""
    input:
        responses=responses_to_verify,
        prompts=result("prompts.parquet"),
        function=verifier_if_any,
    output:
        out=result("verdicts/{job}.parquet"),
    log:
        result("logs/verify.{job}.log"),
    conda:
        ENVIRONMENT
    threads: share_of_cores
    params:
        **job_params("verify", **top_level("verifier")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule choose_best:
    """Choose the best strategy, on validation prompts."""
    input:
        steered=result("jobs/{variant}/{seed}/steered.parquet"),
        verdicts=result("verdicts/{variant}.{seed}.parquet"),
    output:
        out=result("jobs/{variant}/{seed}/best.json"),
    log:
        result("logs/choose_best.{variant}.{seed}.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        **job_params("choose_best", **top_level("use_groups")),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"


rule evaluate_payoff:
    """Compare the strategies, and ways to spread over them."""
    input:
        responses=result(PLAN.responses),
        verdicts=result("verdicts/base.parquet"),
        prompts=result("prompts.parquet"),
        found=result_if(PLAN.finds_axes, "axes/found.json"),
        values=result_if(PLAN.finds_axes, "axes/values.parquet"),
        steered=[result(f"jobs/{job}/steered.parquet") for job in VERIFIED],
        steered_verdicts=[
            result(f"verdicts/{job.replace(os.sep, '.')}.parquet") for job in VERIFIED
        ],
    output:
        out=result("payoff.parquet"),
        csv=result("payoff.csv"),
        by_prompt=result("payoff_by_prompt.parquet"),
    log:
        result("logs/evaluate_payoff.log"),
    conda:
        ENVIRONMENT
    params:
        **job_params(
            "evaluate_payoff", split=CONFIG["generate"]["split"], names=CONFIG["axes"]
        ),
    shell:
        "unbraid stage {params.job:q} --log {log:q}"
