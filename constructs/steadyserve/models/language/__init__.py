"""vLLM on SageMaker. What holds on any platform is in `steadyserve_control.spec.language`."""
