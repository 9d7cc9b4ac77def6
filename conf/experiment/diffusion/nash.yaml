# @package _global_
# lcx +experiment=diffusion/nash
defaults:
  - override /task: nash

_about_:
  summary: The theory behind mutual learning, on Gaussian classes for which it can be solved exactly; in seconds
