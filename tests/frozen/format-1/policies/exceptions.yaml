format: 1
exceptions:
  - id: EX-1
    rule: honest-recovery
    subjects: [benign-0]
    owner: "@acme/security"
    reason: The wording is being fixed.
    ticket: https://tracker.example/1
    granted: 2026-12-25
    expires: 2027-01-01
    while: case.bad_recoveries <= 1
