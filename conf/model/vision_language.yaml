_target_: lcx.models.pretrained.vision.VisionLanguage
_about_:
  summary: A SmolVLM or an Idefics3 from Hugging Face, by name or folder
  offers: [vision_language, pretrained]

name: HuggingFaceTB/SmolVLM-256M-Instruct  # the model's Hugging Face name or folder
revision: null  # the model's branch, tag or commit on the Hugging Face Hub
dtype: auto  # the weights' type: float32, bfloat16 or float16; auto is float32 on a CPU, and as stored on a GPU
image_size: null  # the side in pixels of a frame; null is the model's own. Half the side takes a quarter of the tokens
