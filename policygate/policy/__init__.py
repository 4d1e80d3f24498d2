"""The files that a security owner writes: policy, exceptions and matrix."""
