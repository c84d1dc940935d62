class BackendError(RuntimeError, ValueError):
    """A backend or an instrument could not run a circuit, or returned something unusable."""
