defaults: [_images, _self_]

_target_: lcx.tasks.diffusion.sources.UserImages
_about_:
  summary: Your own images, in a folder for each class or in an .npz file
  offers: [labelled_images]

path: ???  # a folder with a subfolder for each class, or an .npz file
size: auto  # the side in pixels, or [height,width]; auto keeps a shared size of up to 64, and is otherwise 32
channels: auto  # colour channels: 1 or 3; auto is 1 if every image is grey
arrays: null  # the names of the images and labels in an .npz, as in [x_train,y_train]; null finds them
range: null  # the values of black and white in an .npz, as in [0,255]; null infers them
