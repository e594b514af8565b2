"""Loads from anything that answers PromQL: a cluster's Prometheus, or CloudWatch."""
