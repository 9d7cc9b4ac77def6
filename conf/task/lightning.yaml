_target_: lcx.tasks.lightning.task.PlainLightning
_about_:
  summary: Your own LightningModule and LightningDataModule, unchanged
  needs:
    plain_lightning: it runs the module's own steps on the data module's own loaders
  protocol: []

monitor: val/loss  # as the module logs it; it picks the best checkpoint
mode: auto  # min or max; auto is max if the monitor is among those of maximize
# Patterns for the metrics for which higher is better.
maximize: [acc*, '*_acc', '*accuracy*', '*auc*', '*auroc*', '*f1*', '*precision*', '*recall*', r2*, '*iou', dice*, psnr*, ssim*]
