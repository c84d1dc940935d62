"""The sensor network of Zhuang and Zhang: its apparatus, its trainers and its models."""
