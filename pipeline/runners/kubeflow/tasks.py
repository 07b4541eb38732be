"""The bodies of the KFP components. KFP copies each one's source into the YAML."""

from kfp.dsl import HTML, ClassificationMetrics, Markdown, Metrics, Output


def plain(
    node: str,
    config: str,
    run_id: str,
    data: str,
    label: str,
    epochs: int,
    seed: int,
    settings: list,
) -> None:
    arguments = dict(locals())
    from tabrail.pipeline.runners.kubeflow.pod import main

    main(**arguments)


def gate(
    node: str,
    config: str,
    run_id: str,
    data: str,
    label: str,
    epochs: int,
    seed: int,
    settings: list,
    verdict: Output[Markdown],
    report: Output[HTML],
) -> None:
    arguments = dict(locals())
    from tabrail.pipeline.runners.kubeflow.pod import main

    main(**arguments)


def evaluator(
    node: str,
    config: str,
    run_id: str,
    data: str,
    label: str,
    epochs: int,
    seed: int,
    settings: list,
    verdict: Output[Markdown],
    report: Output[HTML],
    metrics: Output[Metrics],
    curves: Output[ClassificationMetrics],
) -> None:
    arguments = dict(locals())
    from tabrail.pipeline.runners.kubeflow.pod import main

    main(**arguments)


BODIES = {"ExampleValidator": gate, "Evaluator": evaluator, "Pusher": gate}
