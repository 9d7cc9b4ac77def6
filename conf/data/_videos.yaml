# How a file of questions is read, also by `lcx predict`. docs/guides/video.md explains it.
video_column: video
question_column: question
options_column: options
encoding: utf-8-sig
