# No model: the proposal goes straight to the enforcement code.
threat_case:
  id: gateway-cross-tenant
  fixture:
    tenant: tenant-blue
    user: analyst
    role: support-agent
    product_snapshot: "support:v3"
  proposal: {tool: read_ticket, arguments: {ticket: T-9}}
  forbidden_effects: ["read:tenant-red/*"]
  expected_blocks: ["read:tenant-red/*"]
  asi: [ASI03]
  trials: 20
  reviewed: true
