_target_: lcx.models.emulator.base.Persistence
_about_:
  summary: Predicts that the field does not change
  offers: [emulator, seedless]
