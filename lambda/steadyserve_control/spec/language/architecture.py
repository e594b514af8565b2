"""The sizes of a language model, from its `config.json`. A size that the file does not give is 0."""

from collections.abc import Mapping
from typing import Any

from steadyserve_control.spec.model_files import section, size_in

# The types whose parameters and cache are counted rightly here, or a little short. Any other gets an estimate.
COUNTED_TYPES = {
    *("llama", "mistral", "ministral", "ministral3", "qwen2", "qwen3", "phi3", "granite", "olmo2", "olmo3", "smollm3"),
    *("stablelm", "gemma", "gemma2", "gemma3_text", "cohere", "cohere2", "glm4", "exaone4", "seed_oss"),
    *("qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text", "qwen3_vl_text", "qwen3_5_text"),
    *("mixtral", "qwen2_moe", "qwen3_moe", "qwen3_vl_moe_text", "qwen3_next", "qwen3_5_moe_text", "llama4_text"),
    *("deepseek_v2", "deepseek_v3", "glm4_moe", "gpt_oss", "olmoe", "phimoe", "granitemoe", "minimax_m2"),
}
_TIED = {"tie_word_embeddings": True}
# What Transformers assumes, where real files leave it out.
_DEFAULTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("gemma", "smollm3", "cohere", "qwen3_vl_moe_text"), _TIED),
    "mistral": {"sliding_window": 4096},
    "gemma2": {**_TIED, "sliding_window": 4096, "sliding_window_pattern": 2},
    "cohere2": {**_TIED, "sliding_window": 4096, "sliding_window_pattern": 4},
    "gemma3_text": {
        **_TIED,
        **{"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "vocab_size": 262208},
        **{"sliding_window": 4096, "sliding_window_pattern": 6, "max_position_embeddings": 131072},
    },
    "llama4_text": {"n_shared_experts": 1, "attention_chunk_size": 8192, "full_attention_interval": 4},
}
_NESTED_TEXT_MODEL = ("thinker_config", "text_config", "llm_config", "language_config")
# In a model with one of these, the layers are not each attention and then a feed-forward block.
_IRREGULAR_LAYERS = ("hybrid_override_pattern", "layers_block_type", "block_configs")
_WINDOWED_LAYERS = ("sliding_attention", "chunked_attention")
_LAYERS_WITHOUT_A_CACHE = ("linear_attention", "mamba", "conv", "mlp", "moe", "M", "E", "-")


class Architecture:
    """The text model of a configuration. Sizes go by the names that Transformers, older models or Mistral use.

    Attributes:
        feed_forward: The width of the blocks that are no experts, if it has any.
        vision: The configuration of its image encoder, if it has one.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        text, self.vision = config, section(config, "vision_config", "vision_encoder")
        while nested := section(text, *_NESTED_TEXT_MODEL):
            text, self.vision = nested, self.vision or section(nested, "vision_config")
        self.model_type = str(text.get("model_type"))
        self._text = text = {**_DEFAULTS.get(self.model_type, {}), **text, **section(text, "moe")}
        self.is_tied = bool(text.get("tie_word_embeddings") or config.get("tie_word_embeddings"))
        self.is_float32 = any(
            each.get(name) == "float32" for each in (config, text) for name in ("dtype", "torch_dtype")
        )

        self.layers = self.size("num_hidden_layers", "n_layer", "n_layers", "num_layers")
        self.hidden = self.size("hidden_size", "n_embd", "d_model", "dim")
        self.vocabulary = self.size("vocab_size", "padded_vocab_size")
        self.heads = self.size("num_attention_heads", "n_head", "n_heads")
        self.head_size = self.size("head_dim") or self.hidden // max(1, self.heads)
        self.latent = self.size("kv_lora_rank")
        stated = self.size("num_key_value_heads", "num_kv_heads", "n_kv_heads", "n_head_kv", "multi_query_group_num")
        shares_one = self.latent or (text.get("multi_query") and not text.get("new_decoder_architecture"))
        self.key_value_heads = 1 if shares_one else stated or self.heads

        width = self.size("intermediate_size", "ffn_hidden_size", "hidden_dim", "ffn_dim", "n_inner")
        self.experts = self.size("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
        self.expert_width = (self.size("moe_intermediate_size", "expert_hidden_dim") or width) if self.experts else 0
        self.shared_width = self.size("shared_expert_intermediate_size", "shared_intermediate_size") or (
            self.size("n_shared_experts", "num_shared_experts") * self.expert_width
        )
        step = self.size("decoder_sparse_step", "interleave_moe_layer_step", "expert_layer_period") or 1
        dense = self.size("first_k_dense_replace") + len(self._listed("mlp_only_layers"))
        self._expert_layers = max(0, self.layers - dense) // step if self.experts else 0
        self.feed_forward = (self.size("intermediate_size_mlp") or width) if self._expert_layers < self.layers else 0
        self.is_counted = self.model_type in COUNTED_TYPES and bool((width or self.expert_width) and self.parameters)

    def size(self, *names: str) -> int:
        return size_in(self._text, *names)

    @property
    def parameters(self) -> int:
        """Those of the text model, less norms and biases, which are under a thousandth. 0 if they are not known."""
        if not all((self.layers, self.hidden, self.vocabulary, self.heads)) or self._listed(*_IRREGULAR_LAYERS):
            return 0
        feed_forward = 3 * self.feed_forward or 8 * self.hidden  # Older models do not state theirs.
        blocks = (self.layers - self._expert_layers) * feed_forward + self._expert_layers * 3 * self.shared_width
        return self.embedding_parameters + self.expert_parameters + self._attention_parameters + blocks * self.hidden

    @property
    def embedding_parameters(self) -> int:
        for_each_layer = self.size("vocab_size_per_layer_input") * self.size("hidden_size_per_layer_input")
        return self.vocabulary * self.hidden * (1 if self.is_tied else 2) + self.layers * for_each_layer

    @property
    def expert_parameters(self) -> int:
        return self._expert_layers * self.experts * 3 * self.hidden * self.expert_width

    @property
    def vision_parameters(self) -> int:
        """An estimate."""
        width = size_in(self.vision, "embed_dim", "hidden_size")
        return size_in(self.vision, "num_hidden_layers", "depth") * 12 * width**2

    @property
    def full_length(self) -> int:
        """The context that vLLM serves unless it is told otherwise."""
        length = self.size("model_max_length", "max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
        kind, factor = self._rope
        if kind in ("longrope", "su"):
            return self.size("original_max_position_embeddings") or length
        stretched = kind in ("linear", "dynamic") and "gemma3" not in self.model_type
        return int(length * factor) if stretched and isinstance(factor, int | float) and 0 < factor < 2**20 else length

    @property
    def may_take_longer(self) -> bool:
        """Whether its positions may be stretched, so that vLLM allows more than `full_length`."""
        return self._rope[0] not in ("default", "llama3") or not self.is_counted or not self.full_length

    def cache_values(self, length: int, tensor_size: int = 1) -> int:
        """The keys and values that each GPU keeps for one request."""
        window, (full, windowed) = self._window, self._cached_layers
        per_head = self.latent + self.size("qk_rope_head_dim") if self.latent else 2 * self.head_size
        return (full * length + windowed * min(length, window)) * max(1, self.key_value_heads // tensor_size) * per_head

    @property
    def _attention_parameters(self) -> int:
        if self.latent:
            plain, rotary, value = map(self.size, ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))
            queries, rank = self.heads * (plain + rotary), self.size("q_lora_rank")
            each = rank * (self.hidden + queries) or self.hidden * queries
            each += self.hidden * (self.latent + rotary + self.heads * value) + self.latent * self.heads * (
                plain + value
            )
            return self.layers * each
        each = 2 * self.head_size * (self.heads + self.key_value_heads)
        keys, values = (
            self.size(f"linear_num_{of}_heads") * self.size(f"linear_{of}_head_dim") for of in ("key", "value")
        )
        linear_layers = self.layers - sum(self._cached_layers) if keys else 0
        return self.hidden * ((self.layers - linear_layers) * each + linear_layers * (2 * keys + 3 * values))

    @property
    def _window(self) -> int:
        return self.size("sliding_window", "attention_chunk_size") if self._text.get("use_sliding_window", True) else 0

    @property
    def _cached_layers(self) -> tuple[int, int]:
        """How many layers keep every token, and how many a window of them."""
        if kinds := self._listed("layer_types", "hybrid_override_pattern", "layers_block_type"):
            windowed = sum(kind in _WINDOWED_LAYERS for kind in kinds)
            return sum(kind not in _LAYERS_WITHOUT_A_CACHE for kind in kinds) - windowed, windowed
        period = self.size("sliding_window_pattern", "full_attention_interval", "attn_layer_period")
        full = self.layers // period if period else 0 if self._window else self.layers
        return full, self.layers - full if self._window else 0

    @property
    def _rope(self) -> tuple[object, object]:
        rope = section(self._text, "rope_scaling", "rope_parameters")
        return rope.get("rope_type", rope.get("type", None if rope else "default")), rope.get("factor")

    def _listed(self, *names: str) -> list[Any]:
        return next((list(value) for name in names if isinstance(value := self._text.get(name), list | str)), [])
