# How a file of questions is read, also by `lcx predict`. docs/guides/video.md explains it.
video_column: video  # the column of video paths, which are relative to the file of questions
question_column: question  # the column of questions
options_column: options  # the column that lists each question's options
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
