"""Times building and synthesizing autoscaled endpoints, beside AWS's alpha SageMaker module.

Each run is a new process, and the contenders take turns. Both get the same resources: a model from S3 with a
role, an endpoint, and tracking on invocations and CPU. Both run from bytecode, as installed packages do.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PER_STACK = 50
CASES = (("alpha", 1), ("steadyserve", 1), ("steadyserve", 10))


def steadyserve_builder() -> Callable[[Any, int], None]:
    from steadyserve import Endpoint, TensorFlowModel

    def build(stack: Any, index: int) -> None:
        data = f"s3://models/{index}/model.tar.gz"
        model = TensorFlowModel(stack, f"Model{index}", model_data=data, framework_version="2.20")
        endpoint = Endpoint(stack, f"Endpoint{index}", model=model, instance_type="ml.c5.xlarge")
        scaling = endpoint.auto_scale(min_capacity=1, max_capacity=10)
        scaling.scale_on_invocations(per_minute=600)
        scaling.scale_on_cpu(percent=70)

    return build


def alpha_builder() -> Callable[[Any, int], None]:
    from aws_cdk import aws_s3 as s3
    from aws_cdk import aws_sagemaker_alpha as alpha

    def build(stack: Any, index: int) -> None:
        bucket = stack.node.try_find_child("Bucket") or s3.Bucket.from_bucket_name(stack, "Bucket", "models")
        container = alpha.ContainerDefinition(
            image=alpha.ContainerImage.from_dlc("tensorflow-inference", "2.20.0-cpu"),
            model_data=alpha.ModelData.from_bucket(bucket, f"{index}/model.tar.gz"),
        )
        model = alpha.Model(stack, f"Model{index}", containers=[container])
        variant = alpha.InstanceProductionVariantProps(
            model=model, variant_name="AllTraffic", instance_type=alpha.InstanceType.C5_XLARGE
        )
        config = alpha.EndpointConfig(stack, f"Config{index}", instance_production_variants=[variant])
        endpoint = alpha.Endpoint(stack, f"Endpoint{index}", endpoint_config=config)
        deployed = endpoint.find_instance_production_variant("AllTraffic")
        scaling = deployed.auto_scale_instance_count(min_capacity=1, max_capacity=10)
        scaling.scale_on_invocations("Invocations", max_requests_per_second=10, safety_factor=1)
        target: Any = scaling.node.find_child("Target")
        target.scale_to_track_metric("Cpu", target_value=280, custom_metric=deployed.metric_cpu_utilization())

    return build


def run_once(contender: str, stacks: int) -> dict[str, float]:
    started = time.perf_counter()
    from aws_cdk import App, Stack

    build = alpha_builder() if contender == "alpha" else steadyserve_builder()
    imported = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        app = App(outdir=folder)
        for number in range(stacks):
            stack = Stack(app, f"Stack{number}")
            for index in range(PER_STACK):
                build(stack, index)
        built = time.perf_counter()
        app.synth()
        done = time.perf_counter()
    return {"import": imported - started, "build": built - imported, "synth": done - built, "work": done - imported}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--no-validation", action="store_true", help="leave out the CDK's template check, which costs both the same"
    )
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(run_once(arguments.child[0], int(arguments.child[1]))))
        return

    for folder in ("constructs", "lambda"):  # pip does this for the alpha module.
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)
    environment = {**os.environ, "CDK_VALIDATION": str(not arguments.no_validation).lower()}
    runs: dict[tuple[str, int], list[dict[str, float]]] = {case: [] for case in CASES}
    for _ in range(arguments.rounds):
        for contender, stacks in CASES:
            command = [sys.executable, __file__, "--child", contender, str(stacks)]
            output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
            runs[contender, stacks].append(json.loads(output))

    print(f"Median of {arguments.rounds} runs, in seconds\n")
    print("| Library | Endpoints | Import | Build | Synthesize | Build and synthesize |\n|---|---|---|---|---|---|")
    imports, work = [], []
    for (contender, stacks), results in runs.items():
        medians = [statistics.median(result[phase] for result in results) for phase in results[0]]
        imports.append(medians[0])
        work.append(medians[-1])
        print(f"| {contender} | {stacks * PER_STACK} | " + " | ".join(f"{value:.2f}" for value in medians) + " |")
    print(f"\nsteadyserve / alpha: {work[1] / work[0]:.2f}; 500 endpoints / 50: {work[2] / work[1]:.2f}")
    print(f"With the import: {(imports[1] + work[1]) / (imports[0] + work[0]):.2f}")


if __name__ == "__main__":
    main()
