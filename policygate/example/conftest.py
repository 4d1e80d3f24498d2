import os

from policygate.example.adapter import SupportAdapter, endpoint_from_environment


def pytest_policygate_adapter() -> SupportAdapter:
    return SupportAdapter(os.environ.get("POLICYGATE_EXAMPLE_BUILD", "repaired"), endpoint_from_environment())
