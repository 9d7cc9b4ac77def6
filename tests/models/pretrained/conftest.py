import pytest
import torch
import transformers

from lcx.models.pretrained import toy

SMALL = {"vocab_size": 258, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "pad_token_id": 0}
GROUPED = SMALL | {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 8}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 16}
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
DYNAMIC = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}
SHARED_KEYS = {
    "num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types": ["sliding_attention", "full_attention"] * 2,
    "sliding_window": 6, "global_head_dim": 16, "vocab_size_per_layer_input": 258, "hidden_size_per_layer_input": 8,
}  # fmt: skip
ALTERNATING = {"num_hidden_layers": 4, "layer_types": ["linear_attention", "full_attention"] * 2}
DELTA_RULE = {
    "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8,
    "head_dim": 32,
}  # fmt: skip
MAMBA_2 = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}
QWEN_TOWER = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
ARCHITECTURES = {
    "gemma4_text": GROUPED | SHARED_KEYS,
    "mistral3": {"text_config": GROUPED | {"model_type": "mistral"}, "vision_config": TOWER},
    "moshi": GROUPED | {"sliding_window": 5, "ffn_dim": 32},  # whose layers do not use that window
    "mixtral": GROUPED | {"num_local_experts": 4},
    "olmo": GROUPED | {"rope_parameters": DYNAMIC, "max_position_embeddings": 256},
    "llama4_text": GROUPED
    | {"intermediate_size_mlp": 32, "num_local_experts": 2, "layer_types": ["full_attention"] * 2},
    "bart": {"vocab_size": 258, "d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "decoder_ffn_dim": 32},
    "llama": GROUPED | {"rope_parameters": YARN, "max_position_embeddings": 64},
    "qwen2": GROUPED | {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "qwen3": GROUPED | {"head_dim": 16},
    "mistral": GROUPED | {"sliding_window": 5},
    "gemma3_text": GROUPED | {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": SMALL | {"max_position_embeddings": 128, "scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": SMALL | {"intermediate_size": 32},
    "cohere": GROUPED,
    "gemma2": GROUPED | {"sliding_window": 5, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 4},
    "gpt_oss": GROUPED | {"sliding_window": 5, "num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_5_text": GROUPED | ALTERNATING | DELTA_RULE,
    "qwen3_5": {"text_config": GROUPED | ALTERNATING | DELTA_RULE, "vision_config": QWEN_TOWER},
    "granitemoehybrid": GROUPED | ALTERNATING | MAMBA_2 | {"num_local_experts": 0, "shared_intermediate_size": 32},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention"]},
    "roberta": SMALL | {"intermediate_size": 32, "is_decoder": True},
    "phi3": GROUPED
    | {"rope_parameters": LONGROPE, "max_position_embeddings": 4096, "original_max_position_embeddings": 256},
    "bloom": SMALL,
    "mamba": SMALL,
}


def auto_class(config):
    has_tower = config.model_type in ("mistral3", "qwen3_5")
    return transformers.AutoModelForImageTextToText if has_tower else transformers.AutoModelForCausalLM


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of a tiny random model of that architecture, with weights large enough for attention to matter."""
    top = tmp_path_factory.mktemp("models")

    def folder_of(architecture):
        if not (folder := top / architecture).exists():
            torch.manual_seed(0)
            config = transformers.AutoConfig.for_model(architecture, **ARCHITECTURES[architecture])
            model = auto_class(config).from_config(config)
            for name, weight in model.named_parameters():
                weight.data += (2 if name.endswith("sinks") else 0.2) * torch.randn_like(weight)
                if name.endswith("A_log"):
                    weight.data -= 5  # or a recurrent state would fade within a token or two
            model.save_pretrained(folder)
            toy.tokenizer().save_pretrained(folder)
        return folder

    return folder_of
