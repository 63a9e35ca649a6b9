# prompts ─┐
# base ────┴─> sample ─┬─> score ────────────┬─> train ─> generate ─> evaluate ─> figures ─> report
# or responses ────────┼─> assign, discover ─┘                           ^
#                      └─> label, probe ─────────────────────────────────┘


configfile: f"{workflow.basedir}/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/hooks.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/sample.smk"
include: "workflow/rules/assign.smk"
include: "workflow/rules/axes.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/guide.smk"
include: "workflow/rules/generate.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/steer.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/theory.smk"


rule all:
    default_target: True
    input:
        result("report.html"),
        result_if(PLAN.finds_axes, PLAN.axes_page),
        result_if(PLAN.finds_axes, "assignments.parquet"),
        result_if(PLAN.finds_axes, "axes/found.json"),
        check_for_damage,


rule prepare:
    """Do all that needs the network, so that the rest can run without."""
    input:
        taken_base_if_any,
    log:
        result("logs/prepare.txt"),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "echo 'The model and the environments are ready.' | tee {log:q}"


onstart:
    guard_trained_models()
    check_names()
    note_the_release()
    set_the_axes_aside()
    prepare_sampler()
    note_any_cluster()
    announce_the_stages()


onsuccess:
    forget_the_earlier_axes()
    point_to_the_report()


onerror:
    repeat_errors()
