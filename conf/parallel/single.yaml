_about_:
  summary: One process on one device
