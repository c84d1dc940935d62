"""Photon counts and clicks of Gaussian light, as plain functions of its mean and covariance."""
