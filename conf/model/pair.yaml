_target_: lcx.models.pair.Pair
_about_:
  summary: A small and a large Hugging Face model with one tokenizer, and a router between them
  offers: [routed_pair, pretrained, gradient]

small: HuggingFaceTB/SmolLM2-135M-Instruct
large: HuggingFaceTB/SmolLM2-360M-Instruct
dtype: auto  # float32 on a CPU, and the stored type on a GPU
chat_template: true
thinking: false  # true lets a reasoning model think before it replies; null leaves that to its chat template

width: 128  # of the router
blocks: 2
dropout: 0.1
