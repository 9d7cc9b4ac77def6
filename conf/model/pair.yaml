_target_: lcx.models.pair.Pair
_about_:
  summary: A small and a large Hugging Face model with one tokenizer, and a router between them
  offers: [routed_pair, pretrained, gradient]

small: HuggingFaceTB/SmolLM2-135M-Instruct  # the small model's Hugging Face name or folder
large: HuggingFaceTB/SmolLM2-360M-Instruct  # the large model's Hugging Face name or folder
dtype: auto  # the weights' type: float32, bfloat16 or float16; auto is float32 on a CPU, and as stored on a GPU
chat_template: true  # whether prompts use the large model's chat template
thinking: false  # whether a reasoning model thinks before it replies; null leaves that to its chat template

width: 128  # the width of the router network
blocks: 2  # residual blocks in the router
dropout: 0.1  # the router's dropout probability
