"""The metrics pages of language-model engines, under the names and labels that the engines' own code gives them."""

from collections import Counter

EDGES = {"first": (0.25, 0.5, 1.0, 2.5), "whole": (1.0, 5.0, 10.0, 20.0), "pace": (0.025, 0.05, 0.1)}
VLLM = {
    "first": "vllm:time_to_first_token_seconds", "whole": "vllm:e2e_request_latency_seconds",
    "gaps": "vllm:inter_token_latency_seconds", "pace": "vllm:request_time_per_output_token_seconds",
    "in": "vllm:prompt_tokens_total", "out": "vllm:generation_tokens_total",
    "running": "vllm:num_requests_running", "waiting": "vllm:num_requests_waiting", "cache": "vllm:kv_cache_usage_perc",
    "answered": 'vllm:request_success_total{finished_reason="stop"}',
    "200": 'http_requests_total{handler="/v1/chat/completions",status="2xx"}',
    "503": 'http_requests_total{handler="/v1/chat/completions",status="5xx"}',
    "other page": 'http_requests_total{handler="/v1/models",status="2xx"}',
    "shed": 'vllm:admission_rejections_total{reason="queue"}',
}  # fmt: skip
SGLANG = {
    "first": "sglang:time_to_first_token_seconds", "whole": "sglang:e2e_request_latency_seconds",
    "gaps": "sglang:inter_token_latency_seconds", "in": "sglang:prompt_tokens_total",
    "out": "sglang:generation_tokens_total", "running": "sglang:num_running_reqs", "waiting": "sglang:num_queue_reqs",
    "cache": "sglang:token_usage", "answered": "sglang:num_requests_total", "left": "sglang:num_aborted_requests_total",
    "503": 'sglang:http_responses_total{endpoint="/v1/chat/completions",status_code="503"}',
    "other page": 'sglang:http_responses_total{endpoint="/health",status_code="503"}',
}  # fmt: skip


class Engine:
    """One replica. Each answer reads 100 tokens and writes 11."""

    def __init__(self, names=VLLM):
        self.names = names
        self.values = Counter({"answered": 0, "in": 0, "out": 0, "running": 4, "waiting": 0, "cache": 0.25})
        self.times = {name: Counter() for name in ("first", "whole", "gaps", "pace") if name in names}

    def answer(self, count, first_s=0.2, pace_s=0.02):
        self.values.update({"answered": count, "200": count, "in": 100 * count, "out": 11 * count, "other page": 1})
        self._time(first=(first_s, count), whole=(first_s + 10 * pace_s, count))
        self._time(gaps=(pace_s, 10 * count), pace=(pace_s, count))

    def abandon(self, count, first_s=None):
        """As vLLM does: HTTP counts a 200, and nothing else does, unless a first token was sent."""
        self.values.update({"200": count, "left": count})
        if first_s:
            self._time(first=(first_s, count))

    def shed(self, count, status="503"):
        self.values.update({"shed": count, status: count})

    def _time(self, **observed):
        for name, (seconds, count) in observed.items():
            self.times.get(name, Counter())[seconds] += count

    def page(self, *, histograms=True):
        lines = [f"{self.names[name]} {value}" for name, value in self.values.items() if name in self.names]
        for name, times in self.times.items() if histograms else ():
            stem = self.names[name]
            lines += [f"{stem}_count {times.total()}", f"{stem}_sum {sum(s * count for s, count in times.items())}"]
            for edge in (*EDGES.get(name, EDGES["pace"]), "+Inf"):
                lines.append(f'{stem}_bucket{{le="{edge}"}} {sum(n for s, n in times.items() if s <= float(edge))}')
        return "\n".join(lines)
