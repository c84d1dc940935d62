"""Any Gaussian Program as a function of its parameters: moments, samples, gradients, Fisher information."""
