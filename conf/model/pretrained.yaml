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

name: HuggingFaceTB/SmolLM2-135M  # the model's Hugging Face name or folder, or the folder of an lm run
revision: null  # the model's branch, tag or commit on the Hugging Face Hub
dtype: auto  # the weights' type: float32, bfloat16 or float16; auto is float32, but as stored if frozen on a GPU
device_map: null  # transformers' device_map; auto spreads the layers over several GPUs
trust_remote_code: false  # whether to run Python code that comes with the model

frozen: false  # whether to score the model as it is, without fine-tuning
lora_rank: null  # if set, a new LoRA adapter of this rank is fine-tuned in place of all weights
chat_template: false  # whether task=icl writes its prompt in the model's chat template
thinking: false  # whether a reasoning model thinks before it replies; null leaves that to its chat template
