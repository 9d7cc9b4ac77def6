_target_: lcx.tasks.traces.data.Traces
_about_:
  summary: A pretrained model's attention, recorded as it reads a text
  offers: [traces]

name: HuggingFaceTB/SmolLM2-135M-Instruct  # the Hugging Face name or folder of the model to record
revision: null  # the model's branch, tag or commit on the Hugging Face Hub
path: null  # text files or JSON lines for the model to read; null uses Python's language reference
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
field: text  # the field that holds the text in a JSON-lines file
length: 1024  # tokens in a passage
passages: [4, 1, 2]  # passages for training, validation and the test
rows: 32  # tokens at the end of each passage whose attention weights are to be predicted
history: 8  # past tokens whose attention weights a prediction uses
block: 16  # tokens in a block, over which attention weights are pooled
margin: 64  # tokens at each end of the context that are always read, and so are not predicted
