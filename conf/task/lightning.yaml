_target_: lcx.tasks.lightning.task.PlainLightning
_about_:
  summary: Your own LightningModule and LightningDataModule, unchanged
  needs:
    plain_lightning: it runs the module's own steps on the data module's own loaders
  protocol: []

monitor: val/loss  # the validation metric that picks the best checkpoint, named as your module logs it
mode: auto  # whether the monitor is best at its min or its max; auto is max if it matches a pattern in `maximize`
maximize: [acc*, '*_acc', '*accuracy*', '*auc*', '*auroc*', '*f1*', '*precision*', '*recall*', r2*, '*iou', dice*, psnr*, ssim*]  # name patterns of the metrics for which higher is better
