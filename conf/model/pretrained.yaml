_target_: lcx.models.pretrained.Pretrained
_about_:
  summary: A causal language model from Hugging Face, by name or folder, or a LoRA adapter of one
  offers: [language_model, prompted, pretrained, gradient, mixer_slot, tokenwise]
  needs:
    softmax: its weights are those of softmax attention
    any_tokenizer: it reads text through a tokenizer of its own
  only_for:
    language_model: [frozen, lora_rank]
    prompted: [chat_template]

name: HuggingFaceTB/SmolLM2-135M
revision: null
dtype: auto  # float32, but the stored type for a frozen model on a GPU
device_map: null
trust_remote_code: false

frozen: false  # true scores it as it is
lora_rank: null  # fine-tune a new adapter in place of all weights
chat_template: false
thinking: false  # true lets a reasoning model think before it replies; null leaves that to its chat template
