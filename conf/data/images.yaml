defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.UserImages
_about_:
  summary: Your own images, in a folder for each class or in an .npz file
  offers: [labelled_images]

path: ???
size: auto
channels: auto
arrays: null
range: null
