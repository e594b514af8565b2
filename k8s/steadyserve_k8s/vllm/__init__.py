"""The chart for vLLM."""
