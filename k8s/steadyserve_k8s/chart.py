"""Where earlier releases had ``TfServing``."""

from steadyserve_k8s.tensorflow.chart import TfServing as TfServing
