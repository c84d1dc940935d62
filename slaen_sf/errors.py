"""The error that every engine and instrument raises."""


class BackendError(RuntimeError, ValueError):
    """A backend or an instrument could not run a circuit, or returned something unusable.

    Examples:
        >>> program = sf.Program(1)
        >>> _ = program.append(sf.ops.Kgate(0.1), [0])  # not Gaussian
        >>> try:
        ...     sl.Circuit(program)
        ... except sl.BackendError as error:
        ...     print("Kgate" in str(error))
        True
    """
