"""Prints the tasks of the real Transformers, and its model of each type among the arguments, as JSON."""

import json
import sys

import torch
import transformers
from transformers.pipelines import PIPELINE_REGISTRY

# Sizes that a type's defaults leave unset.
SIZES = {"deepseek_v2": {"num_experts_per_tok": 2}, "glm4_moe": {"head_dim": 128}, "ministral": {"head_dim": 128}}


def built(model_type):
    """The default configuration, and the parameters of that model. The meta device allocates nothing."""
    config = transformers.AutoConfig.for_model(model_type, **SIZES.get(model_type, {})).get_text_config()
    config.pad_token_id = None
    name = type(config).__name__.replace("Config", "Model")
    with torch.device("meta"):
        body = (
            getattr(transformers, name)(config)
            if hasattr(transformers, name)
            else transformers.AutoModel.from_config(config)
        )
    head = 0 if getattr(config, "tie_word_embeddings", False) else config.vocab_size * config.hidden_size
    return config.to_dict(), sum(each.numel() for each in body.parameters()) + head


answer = {
    "version": transformers.__version__,
    "tasks": PIPELINE_REGISTRY.get_supported_tasks(),
    "models": {model_type: built(model_type) for model_type in sys.argv[1:]},
}
print(json.dumps(answer))
