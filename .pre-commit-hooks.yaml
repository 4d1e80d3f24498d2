- id: policygate-lint
  name: policygate lint
  description: Finds every error in the gate's policy, exceptions, matrix and signers.
  entry: policygate lint
  language: python
  files: (^|/)(policies/(release|exceptions|signers)|coverage/matrix)\.ya?ml$
  pass_filenames: false
