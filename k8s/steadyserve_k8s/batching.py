"""Where earlier releases had ``Batching``."""

from steadyserve_k8s.tensorflow.batching import Batching as Batching
