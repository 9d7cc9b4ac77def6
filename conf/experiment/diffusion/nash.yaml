# @package _global_
# lcx +experiment=diffusion/nash
defaults:
  - override /task: nash

_about_:
  summary: The theory of mutual learning, with exact Nash gaps and true scores, in seconds
