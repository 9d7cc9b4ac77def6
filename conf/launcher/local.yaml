_about_:
  summary: Runs on this machine, in the foreground
