"""The engines that take shots: the built-in one, `FastGaussian` around it, and local and remote ones."""
