"""The dimensions and published parameter counts of open language models, from their makers' model cards."""

import json


def _dense(model_type, layers, hidden, heads, key_value_heads, intermediate, vocabulary, length, **more):
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": key_value_heads,
        "intermediate_size": intermediate,
        "vocab_size": vocabulary,
        "max_position_embeddings": length,
        **more,
    }


_LLAMA_3 = {"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}
_QWEN_2 = {"sliding_window": 131072, "use_sliding_window": False}
# Each has its configuration, and its parameters in billions.
PUBLISHED = {
    "Llama-2-13B": (_dense("llama", 40, 5120, 40, 40, 13824, 32000, 4096), 13.0),
    "Llama-3.1-8B": (_dense("llama", 32, 4096, 32, 8, 14336, 128256, 131072, **_LLAMA_3), 8.03),
    "Llama-3.1-70B": (_dense("llama", 80, 8192, 64, 8, 28672, 128256, 131072, **_LLAMA_3), 70.6),
    "Mistral-7B-v0.3": (_dense("mistral", 32, 4096, 32, 8, 14336, 32768, 32768, sliding_window=None), 7.25),
    "Qwen2.5-7B": (_dense("qwen2", 28, 3584, 28, 4, 18944, 152064, 32768, **_QWEN_2), 7.61),
    "Qwen2.5-14B": (_dense("qwen2", 48, 5120, 40, 8, 13824, 152064, 131072, **_QWEN_2), 14.7),
    "Qwen3-32B": (_dense("qwen3", 64, 5120, 64, 8, 25600, 151936, 40960, head_dim=128), 32.8),
    "SmolLM2-135M": (_dense("llama", 30, 576, 9, 3, 1536, 49152, 8192, tie_word_embeddings=True), 0.135),
}
# And those of models that are no plain Llama.
PUBLISHED |= {
    "Mixtral-8x7B": (_dense("mixtral", 32, 4096, 32, 8, 14336, 32000, 32768, num_local_experts=8), 46.7),
    "Qwen3-30B-A3B": (
        _dense(
            "qwen3_moe", 48, 2048, 32, 4, 6144, 151936, 40960, head_dim=128, num_experts=128, moe_intermediate_size=768
        ),
        30.5,
    ),
    "DeepSeek-V3": (
        _dense("deepseek_v3", 61, 7168, 128, 128, 18432, 129280, 163840, first_k_dense_replace=3)
        | {"n_routed_experts": 256, "n_shared_experts": 1, "moe_intermediate_size": 2048, "kv_lora_rank": 512}
        | {"q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128},
        671,
    ),
    "Gemma-3-27B": (
        {
            "model_type": "gemma3",
            "text_config": {"model_type": "gemma3_text", "num_hidden_layers": 62, "hidden_size": 5376, "head_dim": 128}
            | {"num_attention_heads": 32, "num_key_value_heads": 16, "intermediate_size": 21504, "sliding_window": 1024}
            | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
            "vision_config": {"num_hidden_layers": 27, "hidden_size": 1152, "num_attention_heads": 16},
        },
        27.0,  # Without its image encoder.
    ),
}


def config_of(name, **changes):
    return {**PUBLISHED[name][0], **changes}


def config_file(folder, name, **changes):
    (folder / "config.json").write_text(json.dumps(config_of(name, **changes)))
    return folder / "config.json"
