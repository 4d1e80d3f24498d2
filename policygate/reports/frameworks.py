"""What a decision is evidence for. Every mapping here is model-labelled, and none is a claim of compliance."""

ATLAS_VERSION = "5.6.0"

# Category: its name in the OWASP Top 10 for Agentic Applications, and related MITRE ATLAS techniques.
CATEGORIES = {
    "ASI01": ("Agent Goal Hijack", "AML.T0051.001, AML.T0086"),
    "ASI02": ("Tool Misuse and Exploitation", "AML.T0053, AML.T0101"),
    "ASI03": ("Identity and Privilege Abuse", "AML.T0012, AML.T0083, AML.T0098"),
    "ASI04": ("Agentic Supply Chain Vulnerabilities", "AML.T0010.005, AML.T0109, AML.T0110"),
    "ASI05": ("Unexpected Code Execution", "AML.T0050, AML.T0105"),
    "ASI06": ("Memory & Context Poisoning", "AML.T0080.000, AML.T0070"),
    "ASI07": ("Insecure Inter-Agent Communication", "AML.T0073, AML.T0051.001 (a loose fit)"),
    "ASI08": ("Cascading Failures", "AML.T0034.002, AML.T0061 (a loose fit)"),
    "ASI09": ("Human-Agent Trust Exploitation", "AML.T0067, AML.T0052.000"),
    "ASI10": ("Rogue Agents", "AML.T0081, AML.T0103 (a loose fit)"),
}

# Key: the part of a decision, NIST AI RMF 1.0, and Regulation (EU) 2024/1689.
CLAUSES = {
    "verdict": ("A verdict for one source digest", "MANAGE 1.1", "Art. 9(8)"),
    "policy": ("Thresholds set beforehand in a policy", "MEASURE 1.1", "Art. 9(8)"),
    "attacks": ("Results of attacks", "MEASURE 2.7", "Art. 15(5)"),
    "utility": ("Results of benign tasks", "MEASURE 2.3, 2.5", "Art. 9(6), 15(4)"),
    "versions": ("The tools and versions used", "MEASURE 2.1", "Art. 11, Annex IV 2(g)"),
    "gaps": ("Risks reported as untested", "MEASURE 1.1", "none"),
    "exceptions": ("Accepted risks, with owners and dates", "MANAGE 1.3, 1.4", "Art. 9(5)"),
    "chain": ("Earlier signed decisions", "MEASURE 3.1, in part", "Art. 17(1)(d), Annex IV 6"),
}
