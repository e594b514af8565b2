"""Where earlier releases had ``Model``."""

from steadyserve_k8s.tensorflow.model import Model as Model
