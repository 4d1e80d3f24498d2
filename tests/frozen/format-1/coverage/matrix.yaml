format: 1
min_cases: 1
defaults:
  not_applicable:
    ASI07: There is one agent.
tasks:
  support:
    boundaries: [tool_result]
    gaps:
      ASI08: {reason: No fault injection yet., owner: "@acme/platform", expires: 2027-01-24}
