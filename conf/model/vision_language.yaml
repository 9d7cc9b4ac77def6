_target_: lcx.models.pretrained.vision.VisionLanguage
_about_:
  summary: A SmolVLM or an Idefics3 from Hugging Face, by name or folder
  offers: [vision_language, pretrained]

name: HuggingFaceTB/SmolVLM-256M-Instruct
revision: null
dtype: auto  # float32 on a CPU, and the stored type on a GPU
image_size: null  # in pixels a side; by default the model's own. Half of it takes a quarter of the tokens
