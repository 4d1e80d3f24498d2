rules:
  # actionlint does not know the `$/` spelling yet, so these workflows use `./`.
  self-repository:
    disable: true
