"""`steadyserve manifests`: a model server's manifests, for people who write no Python."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from steadyserve_cli.terminal.options import Latency, duration_option
from steadyserve_control.spec.built_in_policies import TARGET_POLICIES

_POLICIES = ", ".join(TARGET_POLICIES).replace("hysteresis", "hysteresis (the default)", 1)


def _pairs_option(
    *names: str, metavar: str = "KEY=VALUE", help: str, values: click.ParamType[Any] = click.STRING
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """An option that is given once for each entry of a mapping."""

    def mapping(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
        found = {}
        for pair in pairs:
            key, equals, value = pair.partition("=")
            if not equals or key in found:
                raise click.BadParameter(f"{pair!r} should be {metavar}, with each key given once")
            found[key] = values(value, option, context)
        return found

    return click.option(*names, multiple=True, metavar=metavar, callback=mapping, help=f"{help} Repeatable.")


@click.command("manifests")
@click.option(
    "--server",
    type=click.Choice(["tensorflow", "vllm"]),
    default="tensorflow",
    show_default=True,
    help="The model server.",
)
@click.option("--model-name", required=True, help="What clients call the model.")
@click.option(
    "--model-path",
    required=True,
    help="gs://..., s3://..., pvc://CLAIM/... or image:///... For TensorFlow it holds numbered versions, and may be "
    "a small local folder. For vLLM it may be hf://OWNER/MODEL.",
)
@click.option("--namespace", help="By default none is written, and kubectl's current one applies.")
@click.option("--create-namespace", is_flag=True, help="Include the namespace itself.")
@click.option("--name", help="The objects' name. By default it follows from the model's.")
@_pairs_option("--version-label", "version_labels", metavar="LABEL=VERSION", values=click.INT, help="Such as stable=7.")
@click.option("--ready-file", help="For S3, a file that your upload writes last in each version.")
@click.option("--image", help="The server's image.")
@click.option("--cpu", help="Cores for each pod.  [default: 1; for vLLM, 2 and 1 a GPU]")
@click.option("--memory", help="Memory for each pod.  [default: 2Gi; for vLLM, 16Gi a GPU]")
@click.option("--gpus", type=int, help="GPUs for each pod.  [default: 0; for vLLM, 1]")
@click.option("--gpu-memory-gib", type=float, help="For vLLM: one GPU's memory, to check that the model fits.")
@click.option("--config", metavar="FILE", help="For vLLM: a copy of the model's config.json, for that check.")
@_pairs_option("--engine-options", metavar="NAME=VALUE", help="For vLLM: one of its flags, such as max_model_len=8192.")
@click.option("--api-key-secret", metavar="NAME", help="For vLLM: a Secret whose key token guards /v1.")
@click.option("--hub-token-secret", metavar="NAME", help="For vLLM: a Secret whose key token opens a gated model.")
@click.option("--max-batch-size", type=int, help="Turn on batching.")
@click.option("--credentials-secret", help="A Secret with the bucket's credentials.")
@_pairs_option("--service-account-annotation", "service_account_annotations", help="For workload identity.")
@_pairs_option("--env", metavar="NAME=VALUE", help="For every container.")
@_pairs_option("--node-selector", help="A node label.")
@_pairs_option("--label", "labels", help="For all.")
@click.option("--image-pull-secret", "image_pull_secrets", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--replicas", type=int, help="A fixed count.  [default: 2]")
@click.option("--max-replicas", type=int, help="Add an autoscaler. Without GPUs or a target, it keeps 70% CPU.")
@click.option("--min-replicas", type=int, help="The autoscaler's lower bound.  [default: 1]")
@click.option("--cpu-percent", type=int, help="Scale on CPU. An HPA or KEDA needs metrics-server.")
@click.option("--gpu-percent", type=float, help="Scale on GPU load. Needs Prometheus and the DCGM exporter.")
@click.option("--requests-per-minute", type=float, help="Scale on each pod's requests. Needs Prometheus.")
@click.option("--in-flight", type=float, help="Scale on the requests that each pod has at once. Needs Prometheus.")
@click.option("--waiting", type=float, help="For vLLM: scale on each pod's waiting requests.")
@click.option("--kv-cache-percent", type=float, help="For vLLM: scale on the KV cache in use.")
@click.option("--tokens-per-minute", type=float, help="For vLLM: scale on the tokens that each pod reads and writes.")
@duration_option("--upscale-delay", "upscale_delay", None, "Want more pods for this long before adding them.")
@duration_option("--downscale-delay", "downscale_delay", None, "Want fewer pods for this long before removing them.")
@click.option("--keda", is_flag=True, default=None, help="Scale with KEDA. An HPA needs prometheus-adapter instead.")
@click.option("--controller", is_flag=True, default=None, help="Scale with a pod that runs any policy.")
@click.option("--latency", type=Latency(), help="With --controller: keep this goal, such as 393ms, with no target.")
@click.option("--first-chunk", is_flag=True, default=None, help="For vLLM: the goal is on the first token.")
@click.option("--between-tokens", type=Latency(), help="For vLLM: also keep this time between tokens, such as 50ms.")
@click.option("--percent", type=float, help="Of the requests that must meet the goal.  [default: 99]")
@click.option("--policy", metavar="NAME", help=f"With --controller: {_POLICIES} or module:Class.")
@click.option("--controller-image", metavar="IMAGE", help="An image with Python 3.11 or later.")
@click.option("--prometheus-url", metavar="URL", help="Where KEDA or the controller reaches Prometheus.")
@click.option("--prometheus-authentication", metavar="NAME", help="With --keda: a TriggerAuthentication.")
@click.option("--prometheus-token-secret", metavar="NAME", help="With --controller: a Secret with the key token.")
@click.option("--prometheus-ca-secret", metavar="NAME", help="With --controller: a Secret with the key ca.crt.")
@_pairs_option("--prometheus-headers", metavar="NAME=VALUE", help="Such as X-Scope-OrgID=team. Not for secrets.")
@click.option("--prometheus-headers-secret", metavar="NAME", help="With --controller: a Secret whose keys are headers.")
@click.option("--check-keda/--no-check-keda", default=None, help="With --controller: let it list ScaledObjects.")
@click.option("--dcgm-honor-labels", is_flag=True, default=None, help="GPU series have pod, not exported_pod.")
@click.option("--ingress-host", help="Add an Ingress for the REST API.")
@click.option("--ingress-class", metavar="NAME", help="Its IngressClass.")
@click.option("--ingress-tls-secret", metavar="NAME", help="A Secret with its certificate.")
@click.option("--service-monitor", is_flag=True, help="Add a ServiceMonitor. Needs the Prometheus operator.")
@_pairs_option(
    "--service-monitor-label", "service_monitor_labels", help="Add one with a label that your Prometheus selects by."
)
@click.option("--pod-monitoring", is_flag=True, help="Add a PodMonitoring, for Google's managed collector.")
@click.option(
    "--kustomize",
    "base",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write a Kustomize base there, and print nothing.",
)
def command(base: Path | None, **options: Any) -> None:
    """Print Kubernetes manifests that serve a model with TensorFlow Serving or vLLM.

    \b
    steadyserve manifests --model-name ranker --model-path gs://models/ranker \\
      --namespace serving --max-replicas 20 | kubectl apply -f -
    """
    if shutil.which("node") is None:
        raise click.ClickException("cdk8s runs on Node.js, which is not on the path; install Node.js 20 or later")
    from cdk8s import App

    from steadyserve_cli.manifests import build_chart

    app = App()
    try:
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always", UserWarning)
            chart = build_chart(app, **{name: value for name, value in options.items() if value not in (None, {})})
        for warning in raised:
            click.echo(f"Warning: {warning.message}", err=True)
        if base is None:
            click.echo(app.synth_yaml(), nl=False)
        else:
            chart.write_kustomize_base(base)
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from error
