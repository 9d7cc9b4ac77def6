_target_: lcx.tasks.traces.data.Traces
_about_:
  summary: A pretrained model's attention, recorded as it reads a text
  offers: [traces]

name: HuggingFaceTB/SmolLM2-135M-Instruct
revision: null
path: null  # text files or JSON lines; by default Python's reference
encoding: utf-8-sig
field: text
length: 1024
passages: [4, 1, 2]  # for training, validation and the test
rows: 32  # recorded at the end of each
history: 8
block: 16
margin: 64  # tokens at each end, which are always read and so never forecast
