_about_:
  summary: Keeps and reads every key and value
  needs: {}
