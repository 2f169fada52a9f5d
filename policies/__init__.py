"""Environments, training, export, the policy file and its runtimes."""
