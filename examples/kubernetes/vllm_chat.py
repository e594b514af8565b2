"""A language model on two GPUs a pod, scaled to keep the time to its first token and the time between tokens."""

from pathlib import Path

from cdk8s import App

from steadyserve_k8s import Controller, LatencyGoal, VllmServing

app = App()
chart = VllmServing(
    app,
    "chat",
    model_name="chat",
    model_path="s3://weights/llama-3.1-8b/",
    namespace="serving",
    gpus=2,
    gpu_memory_gib=22.5,
    config=Path(__file__).parents[1] / "frameworks" / "llama-3.1-8b.json",
    engine_options={"max_model_len": 8192},
    api_key_secret="chat-key",
)
chart.add_service_monitor(labels={"release": "prometheus"})
chart.add_network_policy(from_namespaces=["monitoring"])

controller = Controller(prometheus_url="http://prometheus.monitoring:9090")
goal = LatencyGoal(seconds=1.5, first_chunk=True, between_tokens_s=0.05)
chart.auto_scale(max_replicas=8, controller=controller).scale_with(goal)

if __name__ == "__main__":
    app.synth()
