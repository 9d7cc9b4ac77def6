_target_: lcx.models.emulator.base.Persistence
_about_:
  summary: Keeps the field as it is
  offers: [emulator, seedless]
