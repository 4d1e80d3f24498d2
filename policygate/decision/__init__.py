"""The one result, and the facts that it is made of."""
