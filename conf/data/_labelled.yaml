# What all sources of labelled texts share. docs/reference/labelled.md explains it.
_about_:
  only_for:
    prompted: [template, label_words]

template: 'Input: {text}\nLabel: {label}\n\n'  # the format of one example in the prompt
classes: null  # the labels to keep, as in [billing,sales]; null keeps all
label_words: null  # the prompt's word for each class, as in [bad,good]; null uses the labels themselves
val_share: 0.15  # the fraction of the distinct texts for validation
test_share: 0.3  # the fraction of the distinct texts for the test, unless the data has its own test set
val_items: 128  # the most validation texts to score
test_items: 512  # the most test texts to score
split_seed: 0  # the seed that assigns items to the splits, which the run's seed does not affect
text_column: text  # the column of texts
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
