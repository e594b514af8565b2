"""How vLLM runs a language model on given GPUs. Synthesis reads this, on any platform; the controller never does."""
