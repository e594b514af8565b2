"""99% of requests within 393 ms, with no target to tune, and more pods for a weekly event.

A bucket of the server's latency histogram ends there. Needs the Prometheus operator.
"""

from cdk8s import App

from steadyserve_k8s import Controller, LatencyGoal, ScheduledMinimum, TfServing

app = App()
chart = TfServing(app, "ranker", model_name="ranker", model_path="gs://models/ranker", namespace="serving")
chart.add_service_monitor(labels={"release": "prometheus"})

controller = Controller(prometheus_url="http://prometheus.monitoring:9090")
sale = ScheduledMinimum(8, start="17:45", end="21:00", time_zone="Europe/Berlin", days=("fri",))
scaling = chart.auto_scale(min_replicas=2, max_replicas=20, controller=controller)
scaling.scale_with(LatencyGoal(seconds=0.393), minimums=[sale])

if __name__ == "__main__":
    app.synth()
